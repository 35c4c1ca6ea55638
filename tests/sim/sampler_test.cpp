#include "sim/samplers/sampler.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <numeric>

#include "sim/named.hpp"
#include "sim/routing/fit.hpp"
#include "sim/routing/routing.hpp"
#include "tests/support/enumeration.hpp"

namespace moecarlo::test {
namespace {

template <class Use>
void for_each_step(const Sampler& sampler, int experts, int blocks, const Use& use) {
  std::vector<int64_t> steps(kLanes);
  std::vector<Counts> rows;
  Tally tally(experts);
  for (int block = 0; block < blocks; ++block) {
    std::iota(steps.begin(), steps.end(), block * kLanes);
    sampler.draw_counts(StreamKey{7}, steps, rows);
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int e = 0; e < experts; ++e) tally[e] = rows[e][lane];
      use(tally);
    }
  }
}

double joint_p_value(const Sampler& sampler, const Distribution& truth, int blocks) {
  Distribution seen;
  for_each_step(sampler, static_cast<int>(truth.begin()->first.size()), blocks,
                [&](const Tally& tally) { ++seen[tally]; });
  return p_value_of(seen, truth);
}

/// The probability that a token picks both experts, from the popularity of one when the other is forced.
double pair_probability(Weights weights, int first, int second) {
  const double alone = popularity_of(weights)[first];
  if (first == second) return alone;
  weights.skip[first] = 0;
  return alone * popularity_of(weights)[second];
}

}  // namespace

TEST_CASE("each sampler's joint distribution of counts matches enumeration") {
  constexpr double kAlways = INFINITY;
  const std::vector<std::pair<Weights, Demand>> cases{
      {weights_of({5, 2}, {6, 2, 1, 0.4, 0.1}), {1, {3, 3}}},
      {weights_of({4, 2}, {1.2, 1, 0.9, 0.5}), {2, {6, 6}}},
      {weights_of({3, 1}, {5, 1, 0.3}), {4, {15, 15}}},
      {weights_of({3, 2}, {5, 1, 0.3}), {1, {90, 90}}},
      {weights_of({6, 4}, {kAlways, 0, 30, 1, 0.5, 0.2}), {2, {2, 2}}},
      {weights_of({7, 5}, {40, 9, 3, 1, 1, 0.2, 0.1}), {1, {1, 1}}},
      {weights_of({4, 4}, {kAlways, kAlways, kAlways, kAlways}), {1, {5, 5}}},
      {weights_of({8, 3, 4, 2}, {4, 1, 0.3, 2, 1, 1, 0.1, 0.6}), {1, {2, 2}}},
      {weights_of({9, 3, 3, 2}, {1, 0.5, 2, 0.2, kAlways, 1, 3, 0, 1}), {1, {3, 3}}},
      {weights_of({6, 2, 2, 1}, {3, 1, 0.5, 2, 1, 0.2}), {1, {7, 7}}},
      {weights_of({4, 2}, {3, 1, 0.6, 0.2}), {2, {5, 2}, 0.3}},
      {weights_of({6, 3, 3, 2}, {3, 1, 0.5, 2, 1, 0.2}), {1, {4, 2}, 1.0}},
  };
  for (size_t index = 0; index < cases.size(); ++index) {
    const Distribution truth = enumerate_step(cases[index].first, cases[index].second);
    for (const SamplerKind& kind : sampler_kinds()) {
      CAPTURE(index);
      CAPTURE(std::string(kind.name));
      CHECK(joint_p_value(*kind.make(cases[index].first, cases[index].second), truth, 300 * kEffort) > kFalseAlarm);
    }
  }
}

TEST_CASE("that test rejects each sampler when one weight is 4% off") {
  const Demand demand{1, {3, 3}};
  const Distribution truth = enumerate_step(weights_of({5, 2}, {6, 2, 1, 0.4, 0.1}), demand);
  for (const SamplerKind& kind : sampler_kinds()) {
    CHECK(joint_p_value(*kind.make(weights_of({5, 2}, {6, 2.08, 1, 0.4, 0.1}), demand), truth, 6000) < kFalseAlarm);
  }
}

TEST_CASE("the reference sampler's tokens match enumeration too") {
  const Weights weights = weights_of({8, 3, 4, 2}, {4, 1, 0.3, 2, 1, 1, 0.1, 0.6});
  const auto sampler = reference_sampler(weights, {1, {20000 * kEffort, 20000 * kEffort}});
  Distribution seen;
  sampler->draw_tokens(StreamKey{1}, 0, [&](const TokenRun& run) {
    for (size_t at = 0; at < run.picks.size(); at += 3) {
      Tally picks(8);
      for (const int32_t expert : run.picks.subspan(at, 3)) ++picks[expert];
      ++seen[picks];
    }
  });
  std::vector<double> observed;
  std::vector<double> expected;
  for (const auto& [picks, probability] : enumerate_token(weights)) {
    observed.push_back(seen[picks]);
    expected.push_back(probability);
  }
  CHECK(seen.size() == expected.size());
  CHECK(chi_square(observed, expected) > kFalseAlarm);
}

TEST_CASE("at full size, means, variances and covariances match theory") {
  const std::vector<std::pair<Router, Demand>> cases{{{384, 6}, {4, {240, 240}}},
                                                     {{256, 8, 8, 4}, {4, {128, 128}}},
                                                     {{384, 6}, {4, {230, 50}, 0.24}},
                                                     {{384, 6}, {64, {262144, 262144}}}};
  for (const auto& one : cases) {
    const Router& router = one.first;
    const Demand& demand = one.second;
    const auto p = lognormal_popularity(router, 0.8, 5);
    const Weights weights = fit_weights(router, p).value();
    std::vector<int> order(router.experts);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int e) { return -p[e]; });
    const std::vector<std::pair<int, int>> pairs{{order[0], order[0]},
                                                 {order[200], order[200]},
                                                 {order[0], order[1]},
                                                 {order[0], order[0] ^ 1},
                                                 {order[2], order[100]}};
    double squares = 0;
    for (int request = 0; request < demand.batch.requests; ++request)
      squares += std::pow(demand.batch.size_of(request), 2);
    const double tokens = demand.tokens();
    const double effective = tokens * (1 + (squares / demand.batch.tokens - 1) * demand.request_correlation);

    for (const SamplerKind& kind : sampler_kinds()) {
      if (tokens > 1e6 && kind.name != "counts" && kind.name != "reference") continue;
      CAPTURE(std::string(kind.name));
      CAPTURE(tokens);
      const int blocks = 20 * kEffort;
      const double steps = blocks * kLanes;
      std::vector<double> excess(router.experts);
      std::vector<double> products(pairs.size());
      double standardised_squares = 0;
      bool in_bounds = true;
      for_each_step(*kind.make(weights, demand), router.experts, blocks, [&](const Tally& tally) {
        const auto off = [&](int e) {
          return (tally[e] - tokens * p[e]) / std::sqrt(effective * p[e] * (1 - p[e]));
        };
        for (int e = 0; e < router.experts; ++e) {
          excess[e] += off(e);
          standardised_squares += off(e) * off(e);
        }
        for (size_t i = 0; i < pairs.size(); ++i) products[i] += off(pairs[i].first) * off(pairs[i].second);
        in_bounds = in_bounds && std::accumulate(tally.begin(), tally.end(), 0.0) == tokens * router.top_k &&
                    std::ranges::max(tally) <= tokens && std::ranges::min(tally) >= 0;
      });
      CHECK(in_bounds);
      // The largest of some 400 deviates.
      CHECK(std::abs(std::ranges::max(excess, {}, [](double sum) { return std::abs(sum); })) / std::sqrt(steps) <
            6);
      // A square's variance is 2, and up to 3 for the rarest experts.
      CHECK(std::abs(standardised_squares / steps / router.experts - 1) <
            kSigmas * std::sqrt(3 / steps / router.experts));
      for (size_t i = 0; i < pairs.size(); ++i) {
        const auto [a, b] = pairs[i];
        const double correlation =
            (pair_probability(weights, a, b) - p[a] * p[b]) / std::sqrt(p[a] * (1 - p[a]) * p[b] * (1 - p[b]));
        CHECK(std::abs(products[i] / steps - correlation) < kSigmas * std::sqrt((a == b ? 2.5 : 1.1) / steps));
      }
    }
  }
}

TEST_CASE("fitted weights give the popularity back, by enumeration") {
  Stream stream(StreamKey{11});
  for (int trial = 0; trial < 100; ++trial) {
    const Router router = trial % 2 == 0 ? Router{12, 1 + stream.below(12)} : Router{12, 3 + stream.below(4), 4, 2};
    std::vector<double> raw(12);
    for (double& w : raw) w = std::exp(10 * stream.uniform() - 5);
    if (trial % 5 == 0) raw[stream.below(12)] = INFINITY;
    const auto marginals = [](const Weights& weights) {
      std::vector<double> p(12);
      for (const auto& [picks, probability] : enumerate_token(weights)) {
        for (int e = 0; e < 12; ++e) p[e] += picks[e] * probability;
      }
      return p;
    };
    const auto wanted = marginals(weights_of(router, raw));
    const auto fitted = fit_weights(router, wanted);
    CAPTURE(trial);
    REQUIRE(fitted.has_value());
    const auto got = marginals(fitted.value());
    for (int e = 0; e < 12; ++e) CHECK(std::abs(got[e] - wanted[e]) < 1e-7);
  }
}

TEST_CASE("the fit converges at any skew, and refuses what the group limit forbids") {
  for (const double skew : {0.0, 1.0, 3.0, 8.0}) {
    for (const Router& router : {Router{896, 16}, Router{65, 64}, Router{4096, 64}, Router{1, 1}}) {
      const auto p = lognormal_popularity(router, skew, 1);
      const auto got = popularity_of(fit_weights(router, p).value());
      CHECK(std::ranges::equal(got, p, [](double a, double b) { return std::abs(a - b) < 1e-7; }));
    }
  }
  CHECK_FALSE(fit_weights({6, 2, 3, 1}, std::vector{0.9, 0.1, 0.4, 0.1, 0.4, 0.1}).has_value());
  // The groups' largest sum to 1, but the first group cannot give two picks whenever it is used.
  CHECK_FALSE(fit_weights({6, 2, 2, 1}, std::vector{0.5, 0.1, 0.1, 0.5, 0.4, 0.4}).has_value());
}

TEST_CASE("a step's counts depend on neither its lane, its neighbours nor the instruction set") {
  const Router router{256, 8, 8, 4};
  for (const Router& shape : {router, Router{384, 6}}) {
    const Weights weights = fit_weights(shape, lognormal_popularity(shape, 0.7, 2)).value();
    for (const SamplerKind& kind : sampler_kinds()) {
      const auto sampler = kind.make(weights, {3, {92, 20}, 0.2});
      std::vector<int64_t> steps(kLanes);
      std::iota(steps.begin(), steps.end(), 100);
      std::vector<Counts> all;
      sampler->draw_counts(StreamKey{1}, steps, all);
      for_each_target([&] {
        std::vector<Counts> some;
        sampler->draw_counts(StreamKey{1}, std::vector<int64_t>{163, 100, 5, 117}, some);
        bool same = true;
        for (int e = 0; e < shape.experts; ++e)
          same = same && some[e][0] == all[e][63] && some[e][1] == all[e][0] && some[e][3] == all[e][17];
        CHECK(same);
      });
    }
  }
}

}  // namespace moecarlo::test
