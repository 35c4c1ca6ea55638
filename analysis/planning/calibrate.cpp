#include "analysis/planning/calibrate.hpp"

#include "analysis/planning/least_squares.hpp"

namespace moecarlo {

CalibrationFit calibrate(std::span<const LayerTime> times) {
  // The unknowns are the reciprocals of the two efficiencies, and the latency: time is piecewise linear in these.
  const auto calibration_of = [](const Unknowns& x) { return Calibration{1 / x[0], 1 / x[1], x[2]}; };
  const Residuals residuals = [&](const Unknowns& x) {
    Eigen::VectorXd errors(times.size());
    for (Eigen::Index i = 0; i < errors.size(); ++i)
      errors[i] = std::log(times[i].predicted_ms(calibration_of(x)) / times[i].measured_ms);
    return errors;
  };
  const Unknowns at_peaks(1, 1, 0);
  Unknowns best = at_peaks;
  // The maximum in the model makes local minima, so start on both sides of the ridge.
  for (const double compute : {1.0, 2.0, 5.0, 20.0}) {
    for (const double memory : {1.0, 2.0, 5.0}) {
      const Unknowns x = least_squares(residuals, {compute, memory, 10}, at_peaks);
      if (residuals(x).squaredNorm() < residuals(best).squaredNorm() - 1e-12) best = x;
    }
  }
  const Eigen::MatrixX3d slopes = slopes_at(residuals, best);
  const bool compute_is_free = slopes.col(0).isZero();
  const bool memory_is_free = slopes.col(1).isZero();
  if (compute_is_free) best[0] = 1;
  if (memory_is_free) best[1] = 1;
  return {calibration_of(best), compute_is_free, memory_is_free};
}

ServingFactors fit_serving_factors(std::span<const MeasuredParts> steps) {
  // Doubling the proportion costs as much as an error of 3.5% in one step.
  constexpr double kPull = 0.05;
  const auto count = std::ssize(steps);
  double usual_proportion = 0;  // as a logarithm, like the unknowns
  for (const MeasuredParts& step : steps)
    usual_proportion += std::log(step.usual.floor / step.usual.work) / static_cast<double>(count);
  const Residuals residuals = [&](const Unknowns& logs) {
    Eigen::VectorXd errors(count + 1);
    for (Eigen::Index i = 0; i < count; ++i) {
      const double ms = steps[i].floor_ms * std::exp(logs[0]) + steps[i].work_ms * std::exp(logs[1]);
      errors[i] = std::log(ms / steps[i].measured_ms);
    }
    errors[count] = kPull * (logs[0] - logs[1] - usual_proportion);
    return errors;
  };
  const Unknowns logs = least_squares(residuals, {usual_proportion, 0, 0}, Unknowns::Constant(-INFINITY));
  return {std::exp(logs[0]), std::exp(logs[1])};
}

}  // namespace moecarlo
