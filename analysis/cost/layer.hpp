#pragma once

#include "analysis/cost/model.hpp"
#include "sim/shape.hpp"

// The time of one GPU's routed experts in one layer-step.
namespace moecarlo {

/// How far real kernels fall short of the roof.
struct Calibration {
  double compute_efficiency = 1;
  double memory_efficiency = 1;
  double layer_latency_us = 0;
};

struct LayerOptions {
  Calibration calibration;
  bool overlap = true;  ///< of memory and arithmetic
};

struct LayerPrice {
  double ms_per_row = kUnknown;
  double ms_per_active_slot = kUnknown;
  double ms_per_visit = kUnknown;
  double latency_ms = 0;
  bool overlap = true;

  static LayerPrice of(const Expert& expert, const Roof& roof, const LayerOptions& options) {
    const Calibration& calibration = options.calibration;
    const double bytes_per_ms = roof.hbm_tb_per_s * kTeraPerMs * calibration.memory_efficiency;
    return {expert.flops_per_visit / (roof.peak_tflops * kTeraPerMs * calibration.compute_efficiency),
            expert.weight_bytes / bytes_per_ms, expert.visit_bytes / bytes_per_ms,
            calibration.layer_latency_us / kUsPerMs, options.overlap};
  }
  [[nodiscard]] bool known() const { return is_known(ms_per_row + ms_per_active_slot + ms_per_visit); }

  /// Without the latency. The price must be known.
  [[nodiscard]] double work_ms(double visits, double active_slots, double rows) const {
    const double compute = rows * ms_per_row;
    const double memory = active_slots * ms_per_active_slot + visits * ms_per_visit;
    return overlap ? std::max(compute, memory) : compute + memory;
  }
  [[nodiscard]] double ms(const GpuLoad& load) const {
    if (!known()) return kUnknown;
    return latency_ms + work_ms(static_cast<double>(load.visits), static_cast<double>(load.active_slots),
                                static_cast<double>(load.rows));
  }
};

}  // namespace moecarlo
