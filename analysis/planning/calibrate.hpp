#pragma once

#include <span>

#include "analysis/cost/time_model.hpp"

namespace moecarlo {

/// The measured time of one balanced layer.
struct LayerTime {
  Expert expert;
  Roof roof;
  Blend blend = Blend::kLarger;
  GpuLoad load;
  double measured_ms = 0;

  [[nodiscard]] double predicted_ms(const Calibration& calibration) const {
    return ExpertKernel{calibration, blend}.time(expert, roof).of(load);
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
struct MeasuredParts {
  double floor_ms = 0;
  double work_ms = 0;
  double measured_ms = 0;
  ServingFactors usual;  ///< the factors that it would otherwise get
};

/// Least squares on the logarithm of time. A weak pull keeps the two factors in their usual proportion where the
/// steps cannot tell them apart, so a single step scales both alike.
ServingFactors fit_serving_factors(std::span<const MeasuredParts> steps);

}  // namespace moecarlo
