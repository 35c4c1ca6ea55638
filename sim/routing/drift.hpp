#pragma once

#include <vector>

#include "sim/stream.hpp"

namespace moecarlo {

/// Popularity holds still for this many steps.
inline constexpr int kDriftBlock = 16;

/// The block that holds a step. Warm-up steps are negative.
constexpr int64_t drift_block(int64_t step) { return (step + (int64_t{1} << 24U)) / kDriftBlock; }

/// Independent stationary Ornstein-Uhlenbeck paths of unit deviation, one for each expert.
///
/// The value at a block is reached by bisection, each midpoint drawn given its two ends from a stream of its own.
/// It is therefore the same whichever other blocks are asked for, and a jump of n blocks costs log n draws.
class DriftPaths {
 public:
  DriftPaths(StreamKey key, int experts, double time_constant_steps);
  const std::vector<double>& at(int64_t block);

 private:
  struct Knot {
    int64_t block = -1;
    std::vector<double> value;
  };
  void draw(Knot& knot, int64_t block, double deviation) const;

  StreamKey key_;
  int experts_;
  double decay_per_block_;
  std::vector<Knot> knots_;  ///< the two ends, then the latest midpoint at each depth
};

}  // namespace moecarlo
