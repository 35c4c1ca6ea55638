#include <doctest/doctest.h>

#include <boost/math/distributions/binomial.hpp>
#include <boost/math/distributions/chi_squared.hpp>
#include <boost/math/distributions/normal.hpp>
#include <numeric>

#include "sim/simd/kernels.hpp"
#include "tests/support/statistics.hpp"

namespace moecarlo::test {

double chi_square(const std::vector<double>& observed, const std::vector<double>& probabilities) {
  const double total = std::accumulate(observed.begin(), observed.end(), 0.0);
  std::vector<std::pair<double, double>> cells(1);
  for (size_t i = 0; i < observed.size(); ++i) {
    if (observed[i] > 0 && probabilities[i] == 0) return 0;
    if (cells.back().second >= 20) cells.emplace_back();
    cells.back().first += observed[i];
    cells.back().second += total * probabilities[i];
  }
  if (cells.size() > 1 && cells.back().second < 20) {
    const auto rest = cells.back();
    cells.pop_back();
    cells.back() = {cells.back().first + rest.first, cells.back().second + rest.second};
  }
  double statistic = 0;
  for (const auto& [seen, expected] : cells) statistic += (seen - expected) * (seen - expected) / expected;
  return cells.size() < 2
             ? 1
             : cdf(complement(boost::math::chi_squared(static_cast<double>(cells.size() - 1)), statistic));
}

namespace {

LaneStreams streams_from(uint64_t seed) {
  std::vector<int64_t> steps(kLanes);
  std::iota(steps.begin(), steps.end(), 0);
  return {StreamKey{seed}, steps};
}

/// Draws with probability `drawn`, and tests against `claimed`. The two end cells hold the whole tails.
double binomial_p_value(int n, double drawn, double claimed, int rounds) {
  const boost::math::binomial truth(n, claimed);
  const double spread = 6 * standard_deviation(truth) + 6;
  const int low = static_cast<int>(std::max(0.0, mean(truth) - spread));
  const int high = static_cast<int>(std::min<double>(n, mean(truth) + spread));
  std::vector<double> observed(high - low + 1);
  std::vector<double> expected(observed.size());
  for (int k = low; k <= high; ++k) expected[k - low] = pdf(truth, k);
  expected.front() = cdf(truth, low);
  expected.back() += cdf(complement(truth, high));
  LaneStreams streams = streams_from(n);
  Counts successes;
  for (int round = 0; round < rounds; ++round) {
    draw_binomials(streams, streams.filled(n), Chance(drawn, 1 - drawn), n, successes);
    for (const int32_t k : successes) ++observed[std::clamp(k, low, high) - low];
  }
  return chi_square(observed, expected);
}

}  // namespace

TEST_CASE("vector binomials follow the true probabilities, tails included") {
  for (const int n : {1, 2, 5, 17, 40, 100, 1000, 15360, 1'000'000, 1 << 24}) {
    for (const double p : {1e-9, 1e-6, 1e-3, 0.02, 0.2, 0.5, 0.77, 0.999, 1 - 1e-7}) {
      CAPTURE(n);
      CAPTURE(p);
      CHECK(binomial_p_value(n, p, p, 3000 * kEffort) > kFalseAlarm);
    }
  }
}

TEST_CASE("that test rejects a slightly biased binomial") {
  CHECK(binomial_p_value(100, 0.2004, 0.2, 30000) < kFalseAlarm);
  CHECK(binomial_p_value(1 << 24, 0.50001, 0.5, 30000) < kFalseAlarm);
}

TEST_CASE("a probability of 0 or 1 gives no success or no failure") {
  LaneStreams streams = streams_from(1);
  Counts successes;
  for (const int n : {0, 1, 1 << 24}) {
    draw_binomials(streams, streams.filled(n), Chance(0, 1), n, successes);
    CHECK(successes == streams.filled(0));
    draw_binomials(streams, streams.filled(n), Chance(1, 0), n, successes);
    CHECK(successes == streams.filled(n));
  }
}

TEST_CASE("the scalar quantile steps exactly where the distribution function does") {
  Stream stream(StreamKey{2});
  int wrong = 0;
  for (int trial = 0; trial < 300 * kEffort; ++trial) {
    const auto n = static_cast<int32_t>(std::exp2(24 * stream.uniform()));
    const double p = 0.5 * std::pow(stream.uniform(), 3);
    const boost::math::binomial truth(n, p);
    const auto k = static_cast<int32_t>(
        std::clamp(mean(truth) + (11 * stream.uniform() - 5.5) * standard_deviation(truth), 0.0, n - 1.0));
    const double step = cdf(truth, k);
    const double nudge = 1e-4 * std::min(pdf(truth, k), pdf(truth, k + 1));
    if (nudge < 1e-13) continue;
    wrong += binomial_quantile(n, p, step - nudge) == k && binomial_quantile(n, p, step + nudge) == k + 1 ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("every vector draw is the exact quantile of its uniform number, on every instruction set") {
  for_each_target([] {
    Stream stream(StreamKey{3});
    LaneStreams streams = streams_from(3);
    int64_t wrong = 0;
    for (int round = 0; round < 6000 * kEffort; ++round) {
      const double typical = std::exp2(24 * stream.uniform());
      // Half the rounds have the small variances at which the expansion is weakest.
      const double p = std::min(0.5, round % 2 == 0 ? 0.6 * stream.uniform() : 30 * stream.uniform() / typical);
      Counts trials;
      for (int32_t& n : trials) n = 1 + static_cast<int32_t>((typical - 1) * stream.uniform());
      LaneStreams twin = streams;
      LaneArray<uint32_t> bits;
      draw_bits(twin, bits);
      Counts drawn;
      const Chance chance(p, 1 - p);
      draw_binomials(streams, trials, chance, round % 4 < 2 ? typical : 1e18, drawn);
      for (int lane = 0; lane < kLanes; ++lane) {
        const uint64_t fine = uint64_t{bits[lane]} << 20U | twin.spare_bits(lane) >> 44U;
        wrong +=
            drawn[lane] == binomial_quantile(trials[lane], chance.p, (static_cast<double>(fine) + 0.5) * 0x1p-52)
                ? 0
                : 1;
      }
    }
    CHECK(wrong == 0);
  });
}

}  // namespace moecarlo::test
