#pragma once

#include <span>
#include <vector>

#include "sim/shape.hpp"

namespace moecarlo {

/// The expert that each slot holds. Every expert has at least one slot.
using Placement = std::vector<int32_t>;

/// Whether the slots hold each of the experts, and no other.
bool is_placement(const Placement& slots, int experts);

/// A placement, indexed by expert.
struct SlotLayout {
  Cluster cluster;
  Placement placement;
  std::vector<int32_t> first_copy;  ///< by expert, into `copies`, and then the end
  std::vector<int32_t> copies;      ///< slots, by expert and then ascending
  std::vector<int32_t> replicated;  ///< the experts with several copies
  /// The row of counts that holds each slot's visits after dispatch. An only copy uses its expert's row, and copy i
  /// of `copies` otherwise uses row experts + i.
  std::vector<int32_t> slot_rows;

  SlotLayout(const Cluster& on, int experts, Placement slots);

  [[nodiscard]] int experts() const { return static_cast<int>(first_copy.size()) - 1; }
  [[nodiscard]] std::span<const int32_t> copies_of(int expert) const {
    return std::span(copies).subspan(first_copy[expert], first_copy[expert + 1] - first_copy[expert]);
  }
  [[nodiscard]] int first_row(int expert) const { return experts() + first_copy[expert]; }
  [[nodiscard]] int rows() const { return experts() + cluster.slots; }

  /// The busiest GPU's load over the mean, if each expert's load is split evenly among its copies.
  [[nodiscard]] double planned_max_over_mean(std::span<const double> loads) const;
};

}  // namespace moecarlo
