#include "analysis/planning/calibrate.hpp"

#include <Eigen/Cholesky>
#include <cmath>

namespace moecarlo {
namespace {

/// The reciprocals of the two efficiencies, and the latency: time is piecewise linear in these.
using Unknowns = Eigen::Vector3d;

Calibration calibration_of(const Unknowns& x) { return {1 / x[0], 1 / x[1], x[2]}; }

Eigen::VectorXd residuals(std::span<const LayerTime> times, const Unknowns& x) {
  Eigen::VectorXd result(times.size());
  for (Eigen::Index i = 0; i < result.size(); ++i) {
    result[i] = std::log(times[i].predicted_ms(calibration_of(x)) / times[i].measured_ms);
  }
  return result;
}

Eigen::MatrixX3d jacobian(std::span<const LayerTime> times, const Unknowns& x) {
  constexpr double kStep = 1e-6;
  Eigen::MatrixX3d slopes(times.size(), 3);
  const Eigen::VectorXd here = residuals(times, x);
  for (int j = 0; j < 3; ++j) slopes.col(j) = (residuals(times, x + kStep * Unknowns::Unit(j)) - here) / kStep;
  return slopes;
}

/// Levenberg-Marquardt. An unknown that presses on its bound is held there.
Unknowns descend(std::span<const LayerTime> times, Unknowns x) {
  constexpr int kMostRounds = 200;
  constexpr double kHopelessDamping = 1e9;  // steps are then too short to change anything
  const Unknowns lowest(1, 1, 0);
  double damping = 1e-3;
  for (int round = 0; round < kMostRounds && damping < kHopelessDamping; ++round) {
    const Eigen::VectorXd error = residuals(times, x);
    Eigen::MatrixX3d slopes = jacobian(times, x);
    for (int j = 0; j < 3; ++j) {
      if (x[j] <= lowest[j] && slopes.col(j).dot(error) > 0) slopes.col(j).setZero();
    }
    Eigen::Matrix3d normal = slopes.transpose() * slopes;
    normal.diagonal().array() = normal.diagonal().array() * (1 + damping) + 1e-15;
    const Unknowns next = (x - normal.ldlt().solve(slopes.transpose() * error)).cwiseMax(lowest);
    const bool better = residuals(times, next).squaredNorm() < error.squaredNorm();
    if (better) x = next;
    damping *= better ? 0.3 : 10;
  }
  return x;
}

}  // namespace

CalibrationFit calibrate(std::span<const LayerTime> times) {
  // The maximum in the model makes local minima, so start on both sides of the ridge.
  Unknowns best(1, 1, 0);
  for (const double compute : {1.0, 2.0, 5.0, 20.0}) {
    for (const double memory : {1.0, 2.0, 5.0}) {
      const Unknowns x = descend(times, {compute, memory, 10});
      if (residuals(times, x).squaredNorm() < residuals(times, best).squaredNorm() - 1e-12) best = x;
    }
  }
  const Eigen::MatrixX3d slopes = jacobian(times, best);
  const bool compute_is_free = slopes.col(0).isZero();
  const bool memory_is_free = slopes.col(1).isZero();
  if (compute_is_free) best[0] = 1;
  if (memory_is_free) best[1] = 1;
  return {calibration_of(best), compute_is_free, memory_is_free};
}

ServingFactors fit_serving_factors(std::span<const MeasuredParts> steps) {
  // Doubling the proportion costs as much as an error of 3.5% in one step.
  constexpr double kPull = 0.05;
  constexpr int kRounds = 50;
  constexpr double kLongestMove = 0.5;
  const auto count = std::ssize(steps);
  double usual_proportion = 0;  // as a logarithm, like the unknowns
  for (const MeasuredParts& step : steps)
    usual_proportion += std::log(step.usual.floor / step.usual.work) / static_cast<double>(count);
  Eigen::Vector2d logs(usual_proportion, 0);
  Eigen::MatrixX2d slopes(count + 1, 2);
  Eigen::VectorXd errors(count + 1);
  for (int round = 0; round < kRounds; ++round) {  // Gauss-Newton
    for (Eigen::Index i = 0; i < count; ++i) {
      const Eigen::Vector2d parts(steps[i].floor_ms * std::exp(logs[0]), steps[i].work_ms * std::exp(logs[1]));
      slopes.row(i) = parts / parts.sum();
      errors[i] = std::log(parts.sum() / steps[i].measured_ms);
    }
    slopes.row(count) << kPull, -kPull;
    errors[count] = kPull * (logs[0] - logs[1] - usual_proportion);
    const Eigen::Vector2d move = (slopes.transpose() * slopes).ldlt().solve(slopes.transpose() * errors);
    logs -= move / std::max(1.0, move.norm() / kLongestMove);
  }
  return {std::exp(logs[0]), std::exp(logs[1])};
}

}  // namespace moecarlo
