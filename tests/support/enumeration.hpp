#pragma once

#include <cmath>
#include <map>

#include "sim/named.hpp"
#include "sim/routing/routing.hpp"
#include "sim/samplers/sampler.hpp"
#include "tests/support/statistics.hpp"

// Exact distributions of small cases, by listing every outcome.
namespace moecarlo::test {

using Tally = std::vector<int>;
using Distribution = std::map<Tally, double>;

inline Weights weights_of(const Router& router, const std::vector<double>& raw) {
  Weights weights{router.simplified(), {}, {}};
  for (const double w : raw) {
    weights.take.push_back(std::isinf(w) ? 1 : w / (1 + w));
    weights.skip.push_back(1 / (1 + w));
  }
  return weights;
}

/// One token's distribution, by listing every subset.
inline Distribution enumerate_token(const Weights& weights) {
  const Router& router = weights.router;
  Distribution token;
  double total = 0;
  for (unsigned subset = 0; subset < 1U << static_cast<unsigned>(router.experts); ++subset) {
    Tally picks(router.experts);
    unsigned groups = 0;
    double weight = 1;
    for (int e = 0; e < router.experts; ++e) {
      picks[e] = static_cast<int>(subset >> static_cast<unsigned>(e) & 1U);
      weight *= picks[e] == 1 ? weights.take[e] : weights.skip[e];
      groups |= static_cast<unsigned>(picks[e]) << static_cast<unsigned>(e / router.group_size());
    }
    if (std::popcount(subset) != router.top_k || std::popcount(groups) > router.groups_kept || weight == 0)
      continue;
    total += token[picks] = weight;
  }
  for (auto& [picks, probability] : token) probability /= total;
  return token;
}

inline Distribution add(const Distribution& sum, const Distribution& more, int times = 1) {
  Distribution result;
  for (const auto& [before, p] : sum) {
    for (const auto& [picks, q] : more) {
      Tally after = before;
      for (size_t e = 0; e < after.size(); ++e) after[e] += times * picks[e];
      result[after] += p * q;
    }
  }
  return result;
}

inline Distribution enumerate_step(const Weights& weights, const Demand& demand) {
  const Distribution token = enumerate_token(weights);
  Distribution step{{Tally(weights.router.experts), 1.0}};
  for (int request = 0; request < demand.gpus * demand.batch.requests; ++request) {
    const int size = demand.batch.size_of(request % demand.batch.requests);
    const Distribution alike = add(step, token, size);
    for (int i = 0; i < size; ++i) step = add(step, token);
    for (auto& [tally, probability] : step) probability *= 1 - demand.request_correlation;
    for (const auto& [tally, probability] : alike) step[tally] += demand.request_correlation * probability;
  }
  return step;
}

/// An outcome that cannot happen gives 0.
inline double p_value_of(Distribution seen, const Distribution& truth) {
  std::vector<double> observed;
  std::vector<double> expected;
  for (const auto& [tally, probability] : truth) {
    observed.push_back(seen[tally]);
    expected.push_back(probability);
  }
  return seen.size() > truth.size() ? 0 : chi_square(observed, expected);
}

inline std::vector<double> lognormal_popularity(const Router& router, double skew, uint64_t seed) {
  Stream stream(StreamKey{seed});
  return capped_popularity(find_named(routing_models(), "lognormal").draw(router.experts, skew, stream),
                           router.top_k);
}

}  // namespace moecarlo::test
