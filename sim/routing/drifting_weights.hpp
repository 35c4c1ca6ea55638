#pragma once

#include "sim/routing/drift.hpp"
#include "sim/routing/tree.hpp"

namespace moecarlo {

/// A popularity with the weights that give it.
struct Routing {
  std::vector<double> popularity;
  Weights weights;
};

/// One layer's routing as it drifts. What it gives for a step never depends on the other steps that are asked for.
class DriftingWeights {
 public:
  /// Keeps a reference to `base`.
  DriftingWeights(const Routing& base, StreamKey key, double deviation, double time_constant_steps);

  std::vector<double> popularity_at(int64_t step);
  /// Lane i has the weights of steps[i]. They stay valid until this thread's next call, on any object.
  const LaneWeights& weights_at(std::span<const int64_t> steps);

 private:
  std::vector<double> drifted(int64_t block, double deviation);
  void fit_blocks(std::span<const int64_t> blocks, LaneWeights& weights);

  const Routing* base_;
  DriftPaths paths_;
  double deviation_;
};

Weights weights_of_lane(const Router& router, const LaneWeights& weights, int lane);

}  // namespace moecarlo
