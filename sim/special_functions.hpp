#pragma once

// Boost.Math takes seconds to compile wherever it is included, so one file includes it for all.
namespace moecarlo {

/// The standard normal deviate below which lies the share `u`, for 0 < u < 1.
double normal_quantile(double u);

/// The regularised incomplete beta function, and 1 less it without the loss of digits.
double incomplete_beta(double a, double b, double x);
double incomplete_beta_complement(double a, double b, double x);

/// The t such that Student's distribution has the share `outside` beyond -t and t together.
double student_two_sided(double freedom, double outside);

}  // namespace moecarlo
