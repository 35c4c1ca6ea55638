#include "sim/routing/drift.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <numeric>

#include "sim/dispatch/by_class.hpp"
#include "sim/routing/drifting_weights.hpp"
#include "sim/routing/fit.hpp"
#include "sim/samplers/counts.hpp"
#include "sim/simd/weight_kernels.hpp"
#include "tests/support/enumeration.hpp"

namespace moecarlo::test {
namespace {

std::vector<int64_t> steps_from(int64_t first, int64_t stride) {
  std::vector<int64_t> steps(kLanes);
  for (int lane = 0; lane < kLanes; ++lane) steps[lane] = first + lane * stride;
  return steps;
}

/// The lanes take the weights in turn.
LaneWeights in_turn(const std::vector<Weights>& all) {
  const size_t experts = all.front().take.size();
  LaneWeights lanes{std::vector<Reals>(experts), std::vector<Reals>(experts), kLanes};
  for (size_t cell = 0; cell < experts * kLanes; ++cell) {
    const Weights& own = all[cell % kLanes % all.size()];
    lanes.take[cell / kLanes][cell % kLanes] = own.take[cell / kLanes];
    lanes.skip[cell / kLanes][cell % kLanes] = own.skip[cell / kLanes];
  }
  return lanes;
}

/// The least p-value of the lanes' kinds, each against the distribution `claimed` for it. The sampler is made for
/// the first.
double lanes_p_value(const std::vector<Weights>& drawn, const std::vector<Weights>& claimed, const Demand& demand,
                     int repeats, int blocks) {
  const CountSampler sampler(drawn.front(), demand, true);
  const LaneWeights lanes = in_turn(drawn);
  std::vector<Distribution> seen(drawn.size());
  std::vector<Counts> rows;
  Tally tally(drawn.front().take.size());
  for (int block = 0; block < blocks; ++block) {
    sampler.draw_with(&lanes, StreamKey{4}, steps_from(int64_t{block} * kLanes, 1), filled_with(repeats), repeats,
                      rows);
    for (int lane = 0; lane < kLanes; ++lane) {
      for (size_t e = 0; e < tally.size(); ++e) tally[e] = rows[e][lane];
      ++seen[lane % seen.size()][tally];
    }
  }
  double least = 1;
  for (size_t kind = 0; kind < seen.size(); ++kind) {
    Demand all = demand;
    all.gpus *= repeats;
    least = std::min(least, p_value_of(seen[kind], enumerate_step(claimed[kind], all)));
  }
  return least;
}

Routing lognormal_routing(const Router& router, double skew) {
  auto popularity = lognormal_popularity(router, skew, 5);
  return {popularity, fit_weights(router, popularity).value()};
}

}  // namespace

TEST_CASE("normal numbers follow the normal distribution, and a wider twin does not") {
  const auto p_value = [](double deviation) {
    constexpr int kCells = 100;
    constexpr double kWidth = 0.1;
    std::vector<double> values(400'000);
    draw_normals(StreamKey{1}, deviation, values);
    std::vector<double> observed(kCells);
    std::vector<double> expected(kCells);
    for (const double value : values)
      ++observed[std::clamp(static_cast<int>(value / kWidth + kCells / 2.0), 0, kCells - 1)];
    const auto below = [&](int cell) { return std::erfc((kCells / 2.0 - cell) * kWidth / std::sqrt(2.0)) / 2; };
    for (int cell = 0; cell < kCells; ++cell) expected[cell] = below(cell + 1) - below(cell);
    return chi_square(observed, expected);
  };
  CHECK(p_value(1) > kFalseAlarm);
  CHECK(p_value(1.015) < kFalseAlarm);
}

TEST_CASE("with weights of its own, each lane matches enumeration, and a biased twin does not") {
  constexpr double kAlways = INFINITY;
  const Router plain{4, 2};
  const Router grouped{6, 3, 3, 2};
  const std::vector flat{weights_of(plain, {kAlways, 1, 0.6, 0.2}), weights_of(plain, {0.1, 1, 4, 0.5}),
                         weights_of(plain, {1, 0, kAlways, 2})};
  const std::vector limited{weights_of(grouped, {3, 1, 0.5, 2, 1, 0.2}),
                            weights_of(grouped, {0.2, 1, kAlways, 1, 3, 1})};
  CHECK(lanes_p_value(flat, flat, {1, {3, 3}}, 1, 300 * kEffort) > kFalseAlarm);
  CHECK(lanes_p_value(flat, flat, {1, {30, 30}}, 1, 300 * kEffort) > kFalseAlarm);
  CHECK(lanes_p_value(flat, flat, {1, {5, 2}, 0.3}, 2, 300 * kEffort) > kFalseAlarm);
  CHECK(lanes_p_value(limited, limited, {2, {2, 1}, 0.4}, 1, 300 * kEffort) > kFalseAlarm);
  auto twin = flat;
  twin[1] = weights_of(plain, {0.1, 1.05, 4, 0.5});
  CHECK(lanes_p_value(twin, flat, {1, {30, 30}}, 1, 1000) < kFalseAlarm);
}

TEST_CASE("lanes that share their weights draw what the plain samplers do, at any batch") {
  const Routing routing = lognormal_routing({256, 8, 8, 4}, 0.8);
  const LaneWeights lanes = in_turn({routing.weights});
  Placement slots(288);
  for (int slot = 0; slot < 288; ++slot) slots[slot] = slot < 256 ? slot : slot % 13;
  const SlotLayout layout({32, 288}, 256, slots);
  const TokenDispatcher dispatcher(find_named(dispatch_rules(), "ascend"), layout, {});
  for (const int tokens : {1, 128, 100'000}) {
    const Demand demand{32, {tokens, (tokens + 3) / 4}, 0.2};
    const CountSampler counts(routing.weights, demand, true);
    const auto classes = ClassSampler::make(routing.weights, demand, dispatcher, true).value();
    const auto draw = [&](const LaneWeights* weights) {
      std::vector<Counts> rows;
      counts.draw_with(weights, StreamKey{1}, steps_from(0, 1), filled_with(1), 1, rows);
      rows.resize(256);
      rows.resize(256 + layout.rows());
      classes.draw(weights, StreamKey{1}, steps_from(0, 1), &rows[256]);
      return rows;
    };
    CHECK(draw(&lanes) == draw(nullptr));
  }
}

TEST_CASE("each lane's weights give its drifted popularity, on every instruction set and in any lane") {
  for (const Router& router : {Router{384, 6}, Router{256, 8, 8, 4}, Router{8, 2}, Router{2, 1}, Router{3, 3}}) {
    for (const double drift : {0.1, router.limits_groups() ? 0.3 : 8.0}) {
      CAPTURE(router.experts);
      CAPTURE(drift);
      const Routing base = lognormal_routing(router, 0.8);
      DriftingWeights drifting(base, StreamKey{1}, drift, 1000);
      const auto steps = steps_from(-100, 200);
      const LaneWeights all = drifting.weights_at(steps);
      double worst = 0;
      for (int lane = 0; lane < kLanes; ++lane) {
        const auto wanted = drifting.popularity_at(steps[lane]);
        const auto got = popularity_of(weights_of_lane(router, all, lane));
        for (size_t e = 0; e < got.size(); ++e) worst = std::max(worst, std::abs(got[e] - wanted[e]));
      }
      CHECK(worst < kFitTolerance);
      for_each_target([&] {
        DriftingWeights again(base, StreamKey{1}, drift, 1000);
        const LaneWeights& some = again.weights_at(std::vector{steps[20], steps[63], steps[63] + 1});
        CHECK(weights_of_lane(router, some, 0).take == weights_of_lane(router, all, 20).take);
        CHECK(weights_of_lane(router, some, 2).skip == weights_of_lane(router, all, 63).skip);
      });
    }
  }
}

TEST_CASE("drift has unit deviation and decays with its time constant") {
  constexpr int kPaths = 20000;
  DriftPaths paths(StreamKey{1}, kPaths, 320);
  const std::vector<double> start = paths.at(drift_block(-48));
  for (const int blocks : {0, 1, 7, 20, 200}) {
    const auto& later = paths.at(drift_block(-48) + blocks);
    const double covariance = std::inner_product(start.begin(), start.end(), later.begin(), 0.0) / kPaths;
    CHECK(std::abs(covariance - std::exp(-blocks * kDriftBlock / 320.0)) < kSigmas * std::sqrt(2.0 / kPaths));
  }
}

TEST_CASE("a block's drift is the same whichever others were visited") {
  DriftPaths walked(StreamKey{2}, 5, 1000);
  for (int64_t block = 0; block < 300; ++block) walked.at(drift_block(0) + block);
  CHECK(walked.at(drift_block(16 * 123)) == DriftPaths(StreamKey{2}, 5, 1000).at(drift_block(16 * 123 + 15)));
}

}  // namespace moecarlo::test
