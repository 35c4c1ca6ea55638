#include "sim/routing/drifting_weights.hpp"

#include <cmath>

#include "sim/routing/fit.hpp"
#include "sim/routing/routing.hpp"
#include "sim/simd/weight_kernels.hpp"

namespace moecarlo {

DriftingWeights::DriftingWeights(const Routing& base, StreamKey key, double deviation, double time_constant_steps)
    : base_(&base), paths_(key, base.weights.router.experts, time_constant_steps), deviation_(deviation) {}

std::vector<double> DriftingWeights::drifted(int64_t block, double deviation) {
  std::vector<double> loads = base_->popularity;
  const auto& paths = paths_.at(block);
  for (size_t expert = 0; expert < loads.size(); ++expert) loads[expert] *= std::exp(deviation * paths[expert]);
  return capped_popularity(loads, base_->weights.router.top_k);
}

std::vector<double> DriftingWeights::popularity_at(int64_t step) { return drifted(drift_block(step), deviation_); }

void DriftingWeights::fit_blocks(std::span<const int64_t> blocks, LaneWeights& weights) {
  constexpr int kHalvings = 6;
  const Router& router = base_->weights.router;
  thread_local std::vector<Reals> popularity;
  popularity.assign(router.experts, Reals{});
  for (size_t lane = 0; lane < blocks.size(); ++lane) {
    const auto& paths = paths_.at(blocks[lane]);
    for (int expert = 0; expert < router.experts; ++expert) popularity[expert][lane] = paths[expert];
  }
  weights.lanes = static_cast<int>(blocks.size());
  drift_popularity(base_->popularity, deviation_, router.top_k, weights.lanes, popularity);
  Counts failed;
  fit_lanes(base_->weights, base_->popularity, popularity, weights, failed);
  for (int lane = 0; lane < weights.lanes; ++lane) {
    if (failed[lane] == 0) continue;
    // Drift can lead where the group limit forbids. That block's drift is then halved until it is allowed.
    std::optional<Weights> found;
    for (int halvings = 0; !found && halvings < kHalvings; ++halvings)
      found = fit_weights(router, drifted(blocks[lane], std::ldexp(deviation_, -halvings)));
    const Weights& own = found ? *found : base_->weights;
    for (int expert = 0; expert < router.experts; ++expert) {
      weights.take[expert][lane] = own.take[expert];
      weights.skip[expert][lane] = own.skip[expert];
    }
  }
}

const LaneWeights& DriftingWeights::weights_at(std::span<const int64_t> steps) {
  thread_local LaneWeights weights;
  weights.take.resize(base_->popularity.size());
  weights.skip.resize(base_->popularity.size());
  std::vector<int64_t> blocks;
  Counts block_of_lane{};
  for (size_t lane = 0; lane < steps.size(); ++lane) {
    if (blocks.empty() || blocks.back() != drift_block(steps[lane])) blocks.push_back(drift_block(steps[lane]));
    block_of_lane[lane] = static_cast<int32_t>(blocks.size()) - 1;
  }
  fit_blocks(blocks, weights);
  weights.lanes = static_cast<int>(steps.size());
  if (blocks.size() == steps.size()) return weights;
  for (auto* rows : {&weights.take, &weights.skip}) {
    for (Reals& row : *rows) {
      for (int lane = weights.lanes - 1; lane > 0; --lane) row[lane] = row[block_of_lane[lane]];
    }
  }
  return weights;
}

Weights weights_of_lane(const Router& router, const LaneWeights& weights, int lane) {
  Weights own{router, {}, {}};
  for (int expert = 0; expert < router.experts; ++expert) {
    own.take.push_back(weights.take[expert][lane]);
    own.skip.push_back(weights.skip[expert][lane]);
  }
  return own;
}

}  // namespace moecarlo
