#pragma once

#include "sweep/resolve/inputs.hpp"

namespace moecarlo {

/// Points, and the baselines' own configurations that they lean on.
///
/// The time outside routed experts is a baseline's measured step less the routed-expert time of the configuration
/// that it was measured on. So each measurement that is needed becomes a point too, and is sampled or priced like
/// the rest.
class Study {
 public:
  Study(std::vector<Point> resolved, Inputs& inputs);

  /// Sets every point's step time and speeds, once all have their `moe_ms`.
  void fill_steps(Notes& notes);
  /// Works out every result at the mean load.
  void price_at_mean_load(Notes& notes);

  std::vector<Point> points;
  std::vector<Point> baseline_points;
  std::vector<std::string> warnings;  ///< where a baseline is used outside what it holds for

 private:
  std::vector<double> measured_ms_;           ///< by baseline point
  std::vector<std::array<int, 2>> leans_on_;  ///< by point: baseline points, or -1
};

}  // namespace moecarlo
