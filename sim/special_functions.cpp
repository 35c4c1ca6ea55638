#include "sim/special_functions.hpp"

#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/erf.hpp>
#include <numbers>

namespace moecarlo {

double normal_quantile(double u) {
  using InDouble = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  return -std::numbers::sqrt2 * boost::math::erfc_inv(2 * u, InDouble());
}

double incomplete_beta(double a, double b, double x) { return boost::math::ibeta(a, b, x); }

double incomplete_beta_complement(double a, double b, double x) { return boost::math::ibetac(a, b, x); }

/// The share within t is the incomplete beta function of t^2 / (freedom + t^2), which is found one binary digit at
/// a time. Boost's own inverse would double this file's time to compile.
double student_two_sided(double freedom, double outside) {
  constexpr int kDigits = 53;
  double x = 0;
  for (int digit = 1; digit <= kDigits; ++digit) {
    const double trial = x + std::ldexp(1.0, -digit);
    if (incomplete_beta_complement(0.5, freedom / 2, trial) > outside) x = trial;
  }
  return std::sqrt(freedom * x / (1 - x));
}

}  // namespace moecarlo
