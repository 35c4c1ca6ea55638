#pragma once

#include "analysis/cost/kernels.hpp"

namespace moecarlo {

struct TokenCount {
  double requests = 0;
  double tokens = 0;
};

/// One rank's requests in a step, as running sums. They are all that its time depends on.
struct RankLoad {
  ByView<TokenCount> seen;
  std::vector<AttentionWork> attention;  ///< for one call of each of the shapes' `attention`

  /// An idle rank.
  explicit RankLoad(const Shapes& shapes) : attention(shapes.attention.size()) {}

  /// Adds `count` requests, each with so many tokens in the cache and so many to work on. As in the engines, a
  /// request goes to the decode kernel if it brings no more tokens than speculation verifies.
  void add(const Shapes& shapes, double cached, double fresh, double count = 1);
  /// Adds requests that only fill a batch of decode up to the size of a CUDA graph. They have no keys to read.
  void pad(const Shapes& shapes, double count);
  void clear();

  /// What a layer sees of a view in one of the step's `passes`. Under two-batch overlap that is the larger half.
  /// The head runs once, on all.
  [[nodiscard]] TokenCount in_one_pass(View view, int passes) const {
    return passes == 1 || seen[view].requests == 0 || view >= View::kSampled ? seen[view]
                                                                             : larger_part(view, passes);
  }

 private:
  [[nodiscard]] TokenCount larger_part(View view, int passes) const;
};

}  // namespace moecarlo
