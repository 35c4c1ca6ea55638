#include "analysis/statistics/traffic.hpp"

#include <cmath>
#include <numeric>

#include "analysis/unknown.hpp"
#include "sim/routing/routing.hpp"
#include "sim/special_functions.hpp"

namespace moecarlo {
namespace {

double sum_of_squares(const std::vector<double>& values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

/// Sums over all runs of tokens, in every layer at once, because the trace is stored token by token.
struct RunMoments {
  std::vector<int64_t> counts;  ///< [layer, expert]
  std::vector<double> squares;  ///< [layer], over experts too
  int64_t runs = 0;

  RunMoments(const Traffic& traffic, int64_t length) : counts(traffic.counts.size()), squares(traffic.layers) {
    std::vector<int32_t> in_run(counts.size());
    std::vector<int64_t> square(traffic.layers);
    const auto shift = [&](int64_t token, int sign, int64_t runs_with_token) {
      for (int layer = 0; layer < traffic.layers; ++layer) {
        for (int j = 0; j < traffic.top_k; ++j) {
          const int cell = layer * traffic.experts + traffic.pick(token, layer, j);
          square[layer] += 2 * sign * in_run[cell] + 1;
          in_run[cell] += sign;
          counts[cell] += runs_with_token;
        }
      }
    };
    const auto& starts = traffic.trace.request_starts;
    for (size_t request = 1; request < starts.size(); ++request) {
      const int64_t first = starts[request - 1];
      const int64_t last_run = starts[request] - length;
      if (last_run < first) continue;
      for (int64_t token = first; token < starts[request]; ++token) {
        shift(token, 1, std::min(token, last_run) - std::max(first, token - length + 1) + 1);
        if (token - first + 1 < length) continue;
        for (int layer = 0; layer < traffic.layers; ++layer) squares[layer] += static_cast<double>(square[layer]);
        ++runs;
        shift(token - length + 1, -1, 0);
      }
      for (int64_t token = last_run + 1; token < starts[request]; ++token) shift(token, -1, 0);
    }
  }
};

}  // namespace

double estimate_request_correlation(const Traffic& traffic, double tokens_per_request) {
  const int64_t length = std::llround(tokens_per_request) > 1 ? std::llround(tokens_per_request) : 4;
  const RunMoments moments(traffic, length);
  if (moments.runs == 0) return kUnknown;
  const auto runs = static_cast<double>(moments.runs);
  const auto m = static_cast<double>(length);
  double sum = 0;
  for (int layer = 0; layer < traffic.layers; ++layer) {
    double variance = moments.squares[layer] / runs;
    for (int expert = 0; expert < traffic.experts; ++expert) {
      variance -= std::pow(static_cast<double>(moments.counts[layer * traffic.experts + expert]) / runs, 2);
    }
    const double independent =
        m * (traffic.top_k - sum_of_squares(capped_popularity(traffic.counts_of(layer), traffic.top_k)));
    if (independent > 1e-9) sum += (variance / independent - 1) / (m - 1);
  }
  return std::clamp(sum / traffic.layers, 0.0, 1.0);
}

LayerSkew measure_skew(const Traffic& traffic, int layer) {
  const auto counts = traffic.counts_of(layer);
  const int top_k = std::max(1, traffic.top_k);
  const auto popularity = capped_popularity(counts, top_k);
  LayerSkew result;
  result.tokens = std::accumulate(counts.begin(), counts.end(), 0.0) / top_k;
  result.hottest_popularity = std::ranges::max(popularity);
  result.hottest_over_mean = result.hottest_popularity * traffic.experts / top_k;
  result.unused_experts = static_cast<int>(std::ranges::count(counts, 0.0));

  double target = sum_of_squares(popularity);
  const bool counted =
      result.tokens > 1 && std::ranges::all_of(counts, [](double n) { return n == std::floor(n); });
  if (counted) target -= (top_k - target) / (result.tokens - 1);
  std::vector<double> scores(traffic.experts);  // Blom's expected normal order statistics
  for (int i = 0; i < traffic.experts; ++i) {
    scores[i] = -normal_quantile((i + 0.625) / (traffic.experts + 0.25));
  }
  std::vector<double> loads(traffic.experts);
  // Bisection, one binary digit at a time, since the sum of squares rises with the skew.
  constexpr int kHighestBit = 2;
  constexpr int kLowestBit = -13;
  for (int bit = kHighestBit; bit >= kLowestBit; --bit) {
    const double trial = result.skew + std::ldexp(1.0, bit);
    std::ranges::transform(scores, loads.begin(), [&](double score) { return std::exp(trial * score); });
    if (sum_of_squares(capped_popularity(loads, top_k)) < target) result.skew = trial;
  }
  if (traffic.top_k == 0) result.tokens = result.hottest_popularity = kUnknown;
  return result;
}

double mean_of(std::span<const LayerSkew> layers, double LayerSkew::*figure) {
  double sum = 0;
  for (const LayerSkew& layer : layers) sum += layer.*figure;
  return sum / static_cast<double>(layers.size());
}

}  // namespace moecarlo
