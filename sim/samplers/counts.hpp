#pragma once

#include "sim/samplers/descent.hpp"
#include "sim/samplers/sampler.hpp"

namespace moecarlo {

/// Single precision holds a binomial's trials exactly up to here.
inline constexpr int64_t kMostTokensInDraw = int64_t{1} << 24U;

/// Counts on the tree, by vector binomials. Its time hardly grows with the batch.
class CountSampler final : public Sampler {
 public:
  /// With `any_weights`, it can also draw with other weights in each lane. Each draw gives `batches` independent
  /// steps, whose rows lie batch_rows() apart.
  CountSampler(const Weights& weights, const Demand& demand, bool any_weights, int batches = 1);
  [[nodiscard]] int batch_rows() const { return descent_->rows(); }

  void draw_counts(StreamKey key, std::span<const int64_t> steps, std::vector<Counts>& rows) const override;

  /// Lane i has the weights of lane i, and draws the sum of `repeats[i]` steps.
  void draw_with(const LaneWeights* weights, StreamKey key, std::span<const int64_t> steps, const Counts& repeats,
                 int typical_repeats, std::vector<Counts>& rows) const;

 private:
  std::shared_ptr<const Descent> descent_;
  int batches_;
  std::vector<std::pair<int, int>>
      requests_;  ///< each size above 1 that may pick alike, and the group's requests of that size
};

/// The tree's weight of each state in each lane, which stays valid until this thread's next call. Null for null.
const Reals* lane_inside(const Tree& tree, const LaneWeights* weights);

}  // namespace moecarlo
