#pragma once

#include <array>
#include <cstdint>

namespace moecarlo {

/// A binomial's success probability, in the forms that the kernels need.
struct Chance {
  double p = 0;          ///< of the rarer outcome, so at most 1/2
  float log2_q = 0;      ///< log2(1 - p)
  bool flipped = false;  ///< the rarer outcome is failure

  Chance() = default;
  /// From the weights of success and failure, which need not sum to 1.
  Chance(double success, double failure);
};

/// The error of the normal expansion of the quantile is below (kExpansionError + kExpansionErrorTail w^4) / sigma^3
/// for a variance above kExpansionMinVariance. That is half as much again as the worst case on a grid of n and p;
/// tests/sim/binomial_test.cpp checks it at the steps of the distribution function.
inline constexpr double kExpansionError = 0.03;
inline constexpr double kExpansionErrorTail = 0.018;
inline constexpr double kExpansionMinVariance = 2;

/// The standard normal quantile of m 2^(kFirstOctave + i) / 2^32, for 1 <= m < 2, is a polynomial in
/// m - kOctaveMiddle. These are its coefficients, as [term][i], the highest power's first.
inline constexpr int kOctaves = 16;
inline constexpr unsigned kFirstOctave = 16;
inline constexpr float kOctaveMiddle = 1.5;
struct alignas(64) ByOctave : std::array<float, kOctaves> {};
using OctavePolynomials = std::array<ByOctave, 7>;
extern const OctavePolynomials kNormalOctaves;

/// The smallest k with P(Binomial(n, p) <= k) > u, in double precision, for p <= 1/2 and 0 < u < 1.
/// This defines every vector binomial; the kernels are shortcuts to it.
int32_t binomial_quantile(int32_t n, double p, double u);

}  // namespace moecarlo
