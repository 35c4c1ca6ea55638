#include "analysis/statistics/uniform.hpp"

#include <cmath>
#include <numbers>

namespace moecarlo {

double experts_touched(const Stage& stage, double tokens) {
  return stage.router.experts *
         (1 - std::pow(1 - static_cast<double>(stage.router.top_k) / stage.choices().experts, tokens));
}

double variance_factor(const Batch& batch, double request_correlation) {
  const double size = batch.short_size();
  const double squares = batch.requests * size * size + batch.long_requests() * (2 * size + 1);
  return 1 + (squares / batch.tokens - 1) * request_correlation;
}

double estimated_max_over_mean(const Cluster& cluster, int top_k, double tokens_per_gpu, double variance_factor) {
  const double gpus = cluster.gpus;
  if (cluster.gpus == 1 || cluster.slots == top_k) return 1;
  // The first two moments of the largest of N standard normals, by the trapezoid rule.
  constexpr double kStep = 0.125;
  constexpr double kLowest = -7;  // beyond these, the density is too small to count
  constexpr double kHighest = 8;
  double first = 0;
  double second = 0;
  for (int i = static_cast<int>(kLowest / kStep); i <= kHighest / kStep; ++i) {
    const double z = i * kStep;
    const double density = gpus * std::pow(std::erfc(-z / std::numbers::sqrt2) / 2, gpus - 1) *
                           std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
    first += z * density * kStep;
    second += z * z * density * kStep;
  }
  // A token's picks on one GPU are hypergeometric. Loads that sum to a constant are independent ones less their
  // mean, with the variance raised by N / (N - 1), which cancels the hypergeometric's (1 - 1/N).
  const double mean = tokens_per_gpu * top_k;
  const double variance = mean * variance_factor * (cluster.slots - top_k) / (cluster.slots - 1.0);
  const double skew_term = (second - 1) / 6 * variance_factor * (1 - 2 / gpus) * (1 - 2.0 * top_k / cluster.slots);
  return std::clamp(1 + (first * std::sqrt(variance) + skew_term) / mean, 1.0, gpus);
}

}  // namespace moecarlo
