#pragma once

#include "analysis/cost/shapes.hpp"
#include "analysis/cost/time_model.hpp"

// What tensor parallelism pays: the all-reduces, gathers and scatters that join the GPUs' parts again.
namespace moecarlo {

/// How tokens reach their experts when there are several attention ranks.
enum class Collective : uint8_t { kAllToAll, kAllGather };

/// Whether a group's tokens go to their experts by dispatch and combine. One rank has all its tokens on every GPU.
inline bool sends_to_experts(Layout layout, Collective collective) {
  return layout.ranks() > 1 && collective == Collective::kAllToAll;
}

/// Of one collective, or of several on the same tokens.
struct CollectiveTime {
  double floor_ms = 0;
  double ms_per_token = 0;

  static CollectiveTime all_reduce(int gpus, double token_bytes, const Fabric& fabric, const TimeModel& time);
  /// A reduce-scatter takes as long. The bytes are those of the whole tensor.
  static CollectiveTime all_gather(int gpus, double token_bytes, const Fabric& fabric, const TimeModel& time);

  [[nodiscard]] double of(double tokens) const { return tokens > 0 ? floor_ms + tokens * ms_per_token : 0; }
  void add(const CollectiveTime& other, double count) {
    floor_ms += count * other.floor_ms;
    ms_per_token += count * other.ms_per_token;
  }
};

/// All of a step's collectives but the all-to-all.
struct Collectives {
  ByView<CollectiveTime> in_rank;   ///< on the tokens of the fullest rank
  ByView<CollectiveTime> in_group;  ///< on those of all ranks

  static Collectives of(const Shapes& shapes, Collective collective, const Fabric& fabric, const TimeModel& time);
};

}  // namespace moecarlo
