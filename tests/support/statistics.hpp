#pragma once

#include <hwy/targets.h>

#include <cstdint>
#include <map>
#include <vector>

namespace moecarlo::test {

/// Each statistical assertion would fail a right sampler with this probability, were its seed not fixed. There are
/// about 2,000, so the false-alarm rate of the whole suite is about 0.2%.
inline constexpr double kFalseAlarm = 1e-6;
/// The two-sided normal deviate with that probability.
inline constexpr double kSigmas = 4.9;
inline constexpr int kEffort = MOECARLO_QUICK ? 1 : 10;

/// The p-value of Pearson's test. Neighbouring cells are pooled until each expects at least 20.
double chi_square(const std::vector<double>& observed, const std::vector<double>& probabilities);

/// Runs `body` once for each instruction set that the CPU offers.
template <class Body>
void for_each_target(const Body& body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace moecarlo::test
