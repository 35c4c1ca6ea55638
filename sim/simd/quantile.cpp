#include "sim/simd/quantile.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "sim/special_functions.hpp"

namespace moecarlo {
namespace {

/// Sums the probabilities from 0 upwards. The mean is small enough for the first not to underflow.
int32_t search_from_zero(int32_t n, double p, double u) {
  const double odds = p / (1 - p);
  double mass = std::exp(n * std::log1p(-p));
  double left = u - mass;
  int32_t k = 0;
  while (left >= 0 && k < n && (mass > 1e-17 || k < n * p)) {
    mass *= odds * (n - k) / (k + 1);
    left -= mass;
    ++k;
  }
  return k;
}

/// Whether P(X <= k) > u, worked out on the nearer tail.
bool reaches(int32_t n, double p, int32_t k, double u) {
  if (k < 0 || k >= n) return k >= n;
  const double a = k + 1.0;
  const double b = n - k;
  return u < 0.5 ? incomplete_beta_complement(a, b, p) > u : incomplete_beta(a, b, p) < 1 - u;
}

/// Interpolates at Chebyshev's nodes, by Newton's divided differences.
OctavePolynomials fit_octaves() noexcept {
  constexpr int kTerms = std::tuple_size_v<OctavePolynomials>;
  OctavePolynomials all{};
  // The last octave is reached only at the median, where the quantile is 0.
  for (int octave = 0; octave + 1 < kOctaves; ++octave) {
    std::array<double, kTerms> nodes{};
    std::array<double, kTerms> terms{};
    for (int i = 0; i < kTerms; ++i) {
      nodes[i] = std::cos(std::numbers::pi * (i + 0.5) / kTerms) / 2;
      terms[i] =
          normal_quantile(std::ldexp(kOctaveMiddle + nodes[i], static_cast<int>(kFirstOctave) + octave - 32));
    }
    for (int order = 1; order < kTerms; ++order) {
      for (int i = kTerms - 1; i >= order; --i)
        terms[i] = (terms[i] - terms[i - 1]) / (nodes[i] - nodes[i - order]);
    }
    for (int order = kTerms - 2; order >= 0; --order) {
      for (int i = order; i + 1 < kTerms; ++i) terms[i] -= nodes[order] * terms[i + 1];
    }
    for (int i = 0; i < kTerms; ++i) all[kTerms - 1 - i][octave] = static_cast<float>(terms[i]);
  }
  return all;
}

}  // namespace

const OctavePolynomials kNormalOctaves = fit_octaves();

Chance::Chance(double success, double failure)
    : p(std::min(success, failure) / (success + failure)),
      log2_q(static_cast<float>(std::log1p(-p) * std::numbers::log2e)),
      flipped(success > failure) {}

int32_t binomial_quantile(int32_t n, double p, double u) {
  // Summing is quicker than the expansion below the first mean, and than the beta function below the second.
  constexpr double kLeastMeanToExpand = 40;
  constexpr double kMostMeanToSum = 400;
  const double mean = n * p;
  if (mean < kLeastMeanToExpand) return search_from_zero(n, p, u);

  const double q = 1 - p;
  const double sigma = std::sqrt(mean * q);
  const double w = normal_quantile(u);
  const double w2 = w * w;
  const double x = mean + sigma * w + (2 + 2 * p + (q - p) * w2) / 6 +
                   w * (14 * p * q - 2 - (1 + 2 * p * q) * w2) / (72 * sigma) +
                   (p - q) * (2 + p * q) * (16 - 7 * w2 - 3 * w2 * w2) / (1620 * sigma * sigma);
  const double margin = (kExpansionError + kExpansionErrorTail * w2 * w2) / (sigma * sigma * sigma) + mean * 1e-14;
  auto k = static_cast<int32_t>(x);
  if (std::abs(w) < 5 && std::abs(x - std::round(x)) > margin) return k;
  if (mean < kMostMeanToSum) return search_from_zero(n, p, u);
  while (!reaches(n, p, k, u)) ++k;
  while (reaches(n, p, k - 1, u)) --k;
  return k;
}

}  // namespace moecarlo
