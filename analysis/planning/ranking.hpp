#pragma once

#include <span>
#include <vector>

namespace moecarlo {

/// What points are ranked by, the highest first: the throughput, or where that is not known, the negative of the
/// MoE time for a token, or else of max/mean. It is rounded, so that the order of a sum cannot break a tie.
float merit(double gpu_tokens_per_s, double moe_us_per_token, double max_over_mean);

/// A point to choose from. More is better in both.
struct Candidate {
  float speed = 0;
  float merit = 0;
  int gpus = 1;
};

struct Ranked {
  size_t index = 0;
  bool pareto = false;  ///< no other is at least as good in both and better in one
};

/// Highest merit first; ties go to the narrower group.
std::vector<Ranked> rank(std::span<const Candidate> candidates);

}  // namespace moecarlo
