#pragma once

#include "sweep/resolve/inputs.hpp"
#include "sweep/resolve/point.hpp"

namespace moecarlo {

/// Adds the measurements that the points' baselines need, and warns where one is used outside what it holds for.
SweepPoints with_measurements(std::vector<Point> points, Inputs& inputs);

}  // namespace moecarlo
