#include "analysis/cost/pricing.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <numbers>

#include "analysis/cost/rest.hpp"
#include "analysis/planning/calibrate.hpp"
#include "analysis/planning/ranking.hpp"
#include "analysis/statistics/estimate.hpp"
#include "sim/special_functions.hpp"
#include "tests/support/statistics.hpp"

namespace moecarlo::test {
namespace {

Expert flash() { return Model{5120, 2304, kWeightFormats[0], {}, 3 * 5120}.expert(); }

StagePrices priced(std::vector<int32_t> visits, std::vector<int32_t> active) {
  StageSamples samples;
  samples.max_visits = {std::ranges::max(visits)};
  samples.gpu_visits = std::move(visits);
  samples.gpu_active_slots = std::move(active);
  StagePrices prices;
  price_layers(samples, static_cast<int>(samples.gpu_visits.size()), ExpertKernel().time(flash(), {5000, 8}), {},
               prices);
  return prices;
}

}  // namespace

TEST_CASE("the GPU with the most visits need not be the slowest") {
  for_each_target([] {
    const StagePrices prices = priced({100, 7, 20}, {2, 7, 3});
    CHECK(prices.slowest_gpu[0] == 1);
    CHECK(prices.layer_ms[0] == doctest::Approx((7 * 18'800'640.0 + 7 * 15360) / 8e9));
  });
}

TEST_CASE("a large max/mean costs almost no time while GPUs are memory-bound") {
  const StagePrices prices = priced({70, 10, 10, 10}, {7, 7, 7, 7});
  CHECK(max_over_mean(70, 100, 4) == doctest::Approx(2.8));
  CHECK(prices.imbalance_ms[0] > 0);
  CHECK(prices.imbalance_ms[0] < 0.01 * prices.layer_ms[0]);
}

TEST_CASE("an even load pads each active slot") {
  CHECK(even_load(3, 7, 16).rows == 48);
  CHECK(even_load(3, 7, 16).active_slots == 3);
  CHECK(even_load(33, 2, 16).rows == 48);
}

TEST_CASE("calibration recovers the values that made the times") {
  const Calibration truth{0.4, 0.7, 50};
  std::vector<LayerTime> times;
  for (int64_t visits = 1; visits < 200'000; visits *= 3) {
    times.push_back({flash(), {5000, 8}, Blend::kLarger, even_load(visits, 24, 1)});
    times.back().measured_ms = times.back().predicted_ms(truth);
  }
  const Calibration fitted = calibrate(times).calibration;
  CHECK(fitted.compute_efficiency == doctest::Approx(0.4));
  CHECK(fitted.memory_efficiency == doctest::Approx(0.7));
  CHECK(fitted.layer_latency_us == doctest::Approx(50));
  CHECK(calibrate(std::span(times).first(5)).compute_is_free);
}

TEST_CASE("the standard error of independent steps is the textbook one") {
  RatioEstimate estimate({}, 2);
  CHECK(std::isnan(estimate.standard_error()));
  for (const double value : {1.0, 2.0, 4.0, 9.0}) {
    estimate.add(0, value, 1);
    estimate.add(1, value, 1);
    estimate.end_step();
  }
  CHECK(estimate.value() == doctest::Approx(4));
  CHECK(estimate.standard_error() == doctest::Approx(std::sqrt(38.0 / 3 / 4)));
}

TEST_CASE("Student's t is that of its closed forms, and nears the normal") {
  CHECK(student_two_sided(1, 0.05) == doctest::Approx(std::tan(0.475 * std::numbers::pi)));
  CHECK(student_two_sided(2, 0.05) == doctest::Approx(0.95 * std::sqrt(2 / (1 - 0.95 * 0.95))));
  CHECK(student_two_sided(1e7, 0.05) == doctest::Approx(normal_quantile(0.975)));
}

TEST_CASE("quantiles are values that occurred") {
  Quantiles quantiles;
  for (int i = 1000; i > 0; --i) quantiles.add(i);
  CHECK(quantiles.at(0.5) == 500);
  CHECK(quantiles.at(0.99) == 990);
}

TEST_CASE("ranking marks the Pareto front, and ties go to the narrower group") {
  const std::vector<Candidate> candidates{{100, 10, 8}, {50, 30, 64}, {50, 30, 16}, {40, 20, 8}, {100, 5, 8}};
  std::vector<std::pair<size_t, bool>> order;
  for (const Ranked& one : rank(candidates)) order.emplace_back(one.index, one.pareto);
  CHECK(order == std::vector<std::pair<size_t, bool>>{{2, true}, {1, true}, {3, false}, {0, true}, {4, false}});
}

TEST_CASE("a baseline is interpolated between its neighbours, and level below its range") {
  const std::vector<double> requests{8, 16, 32};
  using Span = std::pair<size_t, size_t>;
  CHECK(bracket(requests, 4) == Span(0, 1));
  CHECK(bracket(requests, 16) == Span(1, 1));
  CHECK(bracket(requests, 20) == Span(1, 2));
  CHECK(bracket(requests, 99) == Span(1, 2));
  CHECK(interpolate(std::vector<Knot>{{16, 1}, {32, 3}}, 20) == 1.5);
  CHECK(interpolate(std::vector<Knot>{{16, 3}, {32, 1}}, 64) == 1);
}

}  // namespace moecarlo::test
