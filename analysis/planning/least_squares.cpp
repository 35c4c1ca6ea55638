#include "analysis/planning/least_squares.hpp"

#include <Eigen/LU>

namespace moecarlo {

Eigen::MatrixX3d slopes_at(const Residuals& residuals, const Unknowns& x) {
  constexpr double kStep = 1e-6;
  const Eigen::VectorXd here = residuals(x);
  Eigen::MatrixX3d slopes(here.size(), 3);
  for (int j = 0; j < 3; ++j) slopes.col(j) = (residuals(x + kStep * Unknowns::Unit(j)) - here) / kStep;
  return slopes;
}

/// Levenberg-Marquardt. An unknown that presses on its bound is held there.
Unknowns least_squares(const Residuals& residuals, Unknowns start, const Unknowns& lowest) {
  constexpr int kMostRounds = 200;
  constexpr double kHopelessDamping = 1e9;  // steps are then too short to change anything
  constexpr double kKeepsInvertible = 1e-15;
  Unknowns& x = start;
  double damping = 1e-3;
  for (int round = 0; round < kMostRounds && damping < kHopelessDamping; ++round) {
    const Eigen::VectorXd error = residuals(x);
    Eigen::MatrixX3d slopes = slopes_at(residuals, x);
    for (int j = 0; j < 3; ++j) {
      if (x[j] <= lowest[j] && slopes.col(j).dot(error) > 0) slopes.col(j).setZero();
    }
    // Lazy products spare the compiler Eigen's blocked kernels, which three columns do not need.
    Eigen::Matrix3d normal = slopes.transpose().lazyProduct(slopes);
    normal.diagonal().array() = normal.diagonal().array() * (1 + damping) + kKeepsInvertible;
    const Unknowns gradient = slopes.transpose().lazyProduct(error);
    const Unknowns next = (x - normal.inverse() * gradient).cwiseMax(lowest);
    const bool better = residuals(next).squaredNorm() < error.squaredNorm();
    if (better) x = next;
    damping *= better ? 0.3 : 10;
  }
  return x;
}

}  // namespace moecarlo
