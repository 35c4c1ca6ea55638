#pragma once

#include "sim/placement/placement.hpp"

namespace moecarlo {

/// Up to here a search is cheap and its landscape rugged, so it gets more tries.
inline constexpr int kFewSlots = 64;

/// The most copies of one expert that a GPU may hold: 1, unless it has more slots than there are experts.
inline int copies_allowed_per_gpu(const PlanInput& input) {
  return static_cast<int>(divide_up(input.cluster.slots_per_gpu(), input.router.experts));
}

/// Lowers the expected load of the busiest GPU by simulated annealing, and returns the best placement met, the
/// `starts` included. The moves swap two slots, or give a spare copy to another expert; none puts more copies on a
/// GPU than are allowed. With `keep_copies`, experts that have several copies stay where they are.
Placement anneal(const PlanInput& input, std::span<const Placement> starts, int moves, bool keep_copies);

}  // namespace moecarlo
