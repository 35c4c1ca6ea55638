#include "analysis/planning/pools.hpp"

#include <doctest/doctest.h>

#include "sim/stream.hpp"

namespace moecarlo::test {

TEST_CASE("pools are those of trying every number of groups") {
  Stream stream(StreamKey{15});
  for (int trial = 0; trial < 300; ++trial) {
    const auto offers = [&] {
      std::vector<Offer> all(3);
      for (Offer& offer : all)
        offer = {1 + stream.below(12), stream.below(4) == 0 ? 0 : std::exp(4 * stream.uniform())};
      return all;
    };
    const std::vector<Offer> decode = offers();
    const std::vector<Offer> prefill = offers();
    const int gpus = 2 + stream.below(60);
    double best = 0;
    for (const Offer& one : decode) {
      for (const Offer& other : prefill) {
        double most = 0;
        for (int a = one.ep; a < gpus; a += one.ep) {
          for (int b = other.ep; a + b <= gpus; b += other.ep) {
            const double served = std::min(a * one.requests_per_s_per_gpu, b * other.requests_per_s_per_gpu);
            most = std::max(most, served);
            best = std::max(best, served / (a + b));
          }
        }
        if (most > 0) CHECK(fullest_pools(one, other, gpus).requests_per_s() == most);
      }
    }
    const auto found = best_pools(decode, prefill, gpus);
    CHECK((found ? found->requests_per_s_per_gpu() : 0) == doctest::Approx(best).epsilon(1e-6));
    if (found) CHECK(2 * found->gpus() > gpus);
  }
}

}  // namespace moecarlo::test
