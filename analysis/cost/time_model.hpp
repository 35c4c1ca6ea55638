#pragma once

#include "analysis/cost/kernel_constants.hpp"
#include "analysis/cost/layout.hpp"
#include "analysis/cost/model.hpp"
#include "sim/gpu_time.hpp"

// How fast kernels run. There is one model of time, and `roofline` and `kernels` are two settings of it.
namespace moecarlo {

/// How far the routed experts' kernel falls short of the GPU's peaks.
struct Calibration {
  double compute_efficiency = 1;
  double memory_efficiency = 1;
  double layer_latency_us = 0;
};

struct ExpertKernel {
  Calibration calibration;
  Blend blend = Blend::kLarger;
  bool streams_visits = true;  ///< their `visit_bytes` move along with the weights
  double serial_passes = 0;    ///< reads and writes of a visit's input that nothing hides
  // For an expert that several GPUs share.
  double unshared_passes = 1;  ///< the share of those passes that does not shrink with the shard
  double wasted_width = 0;     ///< a shard works as if it were this much wider

  /// In milliseconds.
  [[nodiscard]] GpuTime time(const Expert& expert, const Roof& roof, ServingFactors factors = {}) const;
};

/// Dispatch and combine inside one scale-up domain.
struct DomainExchange {
  double floor_us = 0;
  double floor_us_per_doubling = 0;  ///< of the GPUs
  double link_efficiency = 1;
  bool is_hidden = false;  ///< unless the user asks for it
};

struct TimeModel {
  KernelConstants constants;
  ServingFactors factors;
  ExpertKernel experts;
  DomainExchange in_domain;
  /// It prices every kernel, so a slow GPU slows them all. Otherwise only the experts and their exchange count.
  bool prices_backbone = false;

  /// What a step's time is multiplied by at the two ends of its range; unknown where nothing was measured.
  [[nodiscard]] std::pair<double, double> band(Layout layout) const {
    if (layout.attention_tp > 1) return {constants.band_tp_low, constants.band_tp_high};
    return {constants.band_low, constants.band_high};
  }

  /// The experts alone, at the GPU's peaks unless they are calibrated. It needs only the common constants.
  static TimeModel roofline(const KernelConstants& constants, Calibration calibration, bool overlap);
  /// `roof` is the one that the experts run on, and `fused` puts their exchange into their kernel.
  static TimeModel kernels(const KernelConstants& constants, ServingFactors factors, int roof, bool fused);
};

/// The roof that experts of a format are multiplied on. Without FP4 units, MXFP4 weights are widened to BF16.
inline int kernel_roof(const WeightFormat& format, const Hardware& hardware) {
  return format.name == "mxfp4" && !hardware.roof_tflops[kFp4Roof] ? kBf16Roof : format.roof;
}

/// The share of a roof that a matrix product reaches.
double product_efficiency(const KernelConstants& constants, int roof);

}  // namespace moecarlo
