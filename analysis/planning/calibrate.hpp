#pragma once

#include <span>

#include "analysis/cost/kernel_constants.hpp"
#include "analysis/cost/layer.hpp"

namespace moecarlo {

/// The measured time of one balanced layer.
struct LayerTime {
  Expert expert;
  Roof roof;
  bool overlap = true;
  GpuLoad load;
  double measured_ms = 0;

  [[nodiscard]] double predicted_ms(const Calibration& calibration) const {
    return LayerPrice::of(expert, roof, {calibration, overlap}).ms(load);
  }
};

struct CalibrationFit {
  Calibration calibration;
  bool compute_is_free = false;  ///< no row is bound by arithmetic, so that efficiency is not determined
  bool memory_is_free = false;
};

/// Least squares on the logarithm of time, with efficiencies at most 1 and the latency at least 0.
CalibrationFit calibrate(std::span<const LayerTime> times);

/// A measured step, beside the two parts of its predicted time at factors of 1.
struct StepParts {
  double floor_ms = 0;
  double work_ms = 0;
  double measured_ms = 0;
  ServingFactors usual;  ///< the factors that it would otherwise get
};

/// Least squares on the logarithm of time. A weak pull keeps the two factors in their usual proportion where the
/// steps cannot tell them apart, so a single step scales both alike.
ServingFactors fit_serving_factors(std::span<const StepParts> steps);

}  // namespace moecarlo
