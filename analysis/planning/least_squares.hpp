#pragma once

#include <Eigen/Core>
#include <functional>

// Non-linear least squares in up to three unknowns. One that no residual depends on stays where it starts.
namespace moecarlo {

using Unknowns = Eigen::Vector3d;
using Residuals = std::function<Eigen::VectorXd(const Unknowns&)>;

/// Each residual's slope in each unknown.
Eigen::MatrixX3d slopes_at(const Residuals& residuals, const Unknowns& x);

/// The local minimum that lies downhill of `start`, with no unknown below its `lowest`.
Unknowns least_squares(const Residuals& residuals, Unknowns start, const Unknowns& lowest);

}  // namespace moecarlo
