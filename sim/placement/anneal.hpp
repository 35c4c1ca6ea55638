#pragma once

#include "sim/placement/slot_loads.hpp"

namespace moecarlo {

/// Up to here a search is cheap and its landscape rugged, so it gets more tries.
inline constexpr int kFewSlots = 64;

/// The moves of a full search.
int usual_moves(const PlanInput& input);

struct Annealed {
  Placement placement;
  double energy = 0;  ///< a bound on its expected time
};

/// Lowers the smooth maximum of the GPUs' effective loads by simulated annealing, and returns the best placement
/// met, the `starts` included. The moves swap two slots, or give a spare copy to another expert; none puts more
/// copies on a GPU than are allowed. With `keep_copies`, experts that have several copies stay where they are.
Annealed anneal(const PlanInput& input, SlotLoads& loads, std::span<const Placement> starts, int moves,
                bool keep_copies);

}  // namespace moecarlo
