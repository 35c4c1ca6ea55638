#pragma once

#include <optional>

#include "sim/placement/placement.hpp"

// Placements for a search to start from.
namespace moecarlo {

/// The most copies of one expert that a GPU may hold: 1, unless it has more slots than there are experts.
inline int copies_allowed_per_gpu(const PlanInput& input) {
  return static_cast<int>(divide_up(input.cluster.slots_per_gpu(), input.router.experts));
}
inline int most_copies(const PlanInput& input) { return input.cluster.gpus * copies_allowed_per_gpu(input); }
/// Whether no GPU holds more copies than that.
bool is_legal(const PlanInput& input, const Placement& placement);

/// `used` spare slots go to the hottest experts, and the rest are parked on the coldest, where they are seldom
/// read.
std::vector<int> copies_using(const PlanInput& input, int used);

/// A legal placement with these numbers of copies.
Placement deal_in_rounds(const PlanInput& input, std::span<const int> copies);
/// The same after a search of the numbers themselves.
Placement search_copies(const PlanInput& input, std::vector<int> copies, int rounds);
/// Placements through which a rule that `rebalances` can pass load from any GPU to any other.
std::vector<Placement> linked_placements(const PlanInput& input);

}  // namespace moecarlo
