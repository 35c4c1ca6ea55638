#include "sim/routing/drift.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <numeric>

#include "tests/support/statistics.hpp"

namespace moecarlo::test {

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
