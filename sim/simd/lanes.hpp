#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "sim/stream.hpp"

namespace moecarlo {

/// Steps are sampled side by side, one to a lane. A lane's result never depends on its neighbours.
inline constexpr int kLanes = 64;
/// The widest vector in use. Kernels work on a multiple of this many lanes, and may write to the others.
inline constexpr int kLaneGroup = 16;

template <class T>
struct alignas(64) LaneArray : std::array<T, kLanes> {};

/// One count for each lane.
using Counts = LaneArray<int32_t>;
using Reals = LaneArray<double>;

inline Counts filled_with(int32_t value) {
  Counts counts;
  counts.fill(value);
  return counts;
}

inline void add_row(Counts& sum, const Counts& more) {
  for (int lane = 0; lane < kLanes; ++lane) sum[lane] += more[lane];
}

/// A xoshiro128++ generator (Blackman and Vigna, 2021) for each lane.
struct LaneStreams {
  std::array<LaneArray<uint32_t>, 4> state{};
  int used = 0;   ///< lanes that hold a step
  int width = 0;  ///< `used`, rounded up to whole vectors

  LaneStreams(StreamKey key, std::span<const int64_t> steps)
      : used(static_cast<int>(steps.size())), width((used + kLaneGroup - 1) / kLaneGroup * kLaneGroup) {
    for (int lane = 0; lane < used; ++lane) {
      const uint64_t first = key.then(steps[lane]).value;
      const uint64_t second = mix(first);
      state[0][lane] = static_cast<uint32_t>(first);
      state[1][lane] = static_cast<uint32_t>(first >> 32U);
      state[2][lane] = static_cast<uint32_t>(second);
      state[3][lane] = static_cast<uint32_t>(second >> 32U);
    }
  }

  /// 64 bits hashed from a lane's state, which stays as it is.
  [[nodiscard]] uint64_t spare_bits(int lane) const {
    const auto pair = [&](int word) { return uint64_t{state[word][lane]} << 32U | state[word + 1][lane]; };
    return mix(mix(pair(0)) ^ pair(2));
  }

  /// `value` in the used lanes and 0 in the rest.
  [[nodiscard]] Counts filled(int32_t value) const {
    Counts counts{};
    for (int lane = 0; lane < used; ++lane) counts[lane] = value;
    return counts;
  }
};

}  // namespace moecarlo
