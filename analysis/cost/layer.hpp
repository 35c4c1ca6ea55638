#pragma once

#include "analysis/cost/model.hpp"
#include "sim/gpu_time.hpp"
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
  double serial_ms_per_visit = 0;  ///< which nothing hides
  double latency_ms = 0;
  Blend blend = Blend::kLarger;
  std::vector<double> speeds = {};  ///< by GPU; empty if all are 1

  static LayerPrice of(const Expert& expert, const Roof& roof, const LayerOptions& options) {
    const Calibration& calibration = options.calibration;
    const double bytes_per_ms = roof.hbm_tb_per_s * kTeraPerMs * calibration.memory_efficiency;
    return {expert.flops_per_visit / (roof.peak_tflops * kTeraPerMs * calibration.compute_efficiency),
            expert.weight_bytes / bytes_per_ms,
            expert.visit_bytes / bytes_per_ms,
            0,
            calibration.layer_latency_us / kUsPerMs,
            options.overlap ? Blend::kLarger : Blend::kSum};
  }
  [[nodiscard]] bool known() const {
    return is_known(ms_per_row + ms_per_active_slot + ms_per_visit + serial_ms_per_visit + latency_ms);
  }
  /// The price of doing it all `count` times.
  [[nodiscard]] LayerPrice times(double count) const {
    return {count * ms_per_row,
            count * ms_per_active_slot,
            count * ms_per_visit,
            count * serial_ms_per_visit,
            count * latency_ms,
            blend,
            speeds};
  }

  /// Without the latency. The price must be known.
  [[nodiscard]] double work_ms(double visits, double active_slots, double rows) const {
    const double compute = rows * ms_per_row;
    const double memory = active_slots * ms_per_active_slot + visits * ms_per_visit;
    if (blend == Blend::kHypotenuse)
      return std::sqrt(compute * compute + memory * memory) + visits * serial_ms_per_visit;
    return blend == Blend::kLarger ? std::max(compute, memory) : compute + memory;
  }
  [[nodiscard]] bool is_compute_bound(const GpuLoad& load) const {
    return static_cast<double>(load.rows) * ms_per_row >
           static_cast<double>(load.active_slots) * ms_per_active_slot +
               static_cast<double>(load.visits) * ms_per_visit;
  }
  [[nodiscard]] double slowest_speed() const { return speeds.empty() ? 1 : std::ranges::min(speeds); }
  /// On the slowest GPU.
  [[nodiscard]] double ms(const GpuLoad& load) const {
    if (!known()) return kUnknown;
    return latency_ms + work_ms(static_cast<double>(load.visits), static_cast<double>(load.active_slots),
                                static_cast<double>(load.rows)) /
                            slowest_speed();
  }
};

}  // namespace moecarlo
