#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace moecarlo {

/// How memory time and arithmetic time make one.
enum class Blend : uint8_t { kLarger, kSum, kHypotenuse };

/// What a GPU's work in a layer-step takes, in units of one visit's arithmetic: all that a policy knows of time.
/// The default counts visits.
struct GpuTime {
  double active_slot = 0;   ///< reading one slot's weights
  double visit_memory = 0;  ///< moving one visit's activations
  double visit_serial = 0;  ///< of one visit, which nothing hides
  double exchange = 0;      ///< that the layer gains for each visit to the busiest GPU
  double padding_rows = 0;  ///< that an active slot adds, on average
  Blend blend = Blend::kLarger;
  std::vector<double> speeds = {};  ///< by GPU; empty if all are 1

  [[nodiscard]] double speed(int gpu) const { return speeds.empty() ? 1 : speeds[gpu]; }
  [[nodiscard]] double at_full_speed(double visits, double active_slots) const {
    const double compute = visits + padding_rows * active_slots;
    const double memory = active_slot * active_slots + visit_memory * visits;
    const double both = blend == Blend::kLarger ? std::max(compute, memory)
                        : blend == Blend::kSum  ? compute + memory
                                                : std::sqrt(compute * compute + memory * memory);
    return both + visit_serial * visits;
  }
  [[nodiscard]] double of(int gpu, double visits, double active_slots) const {
    return speeds.empty() ? at_full_speed(visits, active_slots) : at_full_speed(visits, active_slots) / speeds[gpu];
  }
};

}  // namespace moecarlo
