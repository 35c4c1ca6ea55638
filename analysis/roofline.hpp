#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <string_view>

#include "sim/shape.hpp"

namespace moecarlo {

/// What cannot be computed is NaN, and stays so through arithmetic.
inline constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

/// A GPU's arithmetic roofs, from the slowest. A GPU that lacks one falls back to the one before.
inline constexpr std::array<std::string_view, 3> kRoofs{"bf16", "fp8", "fp4"};

struct WeightFormat {
  std::string_view name;
  double bits;  ///< per parameter, with the scales
  int roof;
};
inline constexpr std::array<WeightFormat, 4> kWeightFormats{
    {{"mxfp4", 4.25, 1}, {"nvfp4", 4.5, 2}, {"fp8", 8, 1}, {"bf16", 16, 0}}};

/// One expert: gate, up and down matrices.
struct Expert {
  double flops_per_visit = kUnknown;
  double weight_bytes = kUnknown;
  double visit_bytes = kUnknown;

  static Expert of(double hidden, double width, double bits, double visit_bytes) {
    const double parameters = 3 * hidden * width;
    return {2 * parameters, parameters * bits / 8, visit_bytes};
  }
  /// FLOPs per byte when a slot gets `tokens` visits.
  [[nodiscard]] double intensity(double tokens) const {
    return flops_per_visit * tokens / (weight_bytes + visit_bytes * tokens);
  }
  [[nodiscard]] double weight_only_intensity(double tokens) const {
    return flops_per_visit * tokens / weight_bytes;
  }
  /// The visits per slot that reach an intensity; unknown if none do.
  [[nodiscard]] double tokens_at(double intensity) const {
    const double surplus = flops_per_visit - intensity * visit_bytes;
    return surplus > 0 ? intensity * weight_bytes / surplus : kUnknown;
  }
};

struct Roof {
  double peak_tflops = kUnknown;
  double hbm_tb_per_s = kUnknown;
  [[nodiscard]] double ridge() const { return peak_tflops / hbm_tb_per_s; }
};

/// How far real kernels fall short of the roof.
struct Calibration {
  double compute_efficiency = 1;
  double memory_efficiency = 1;
  double layer_latency_us = 0;
};

/// One GPU's time for one layer-step.
struct LayerPrice {
  double ms_per_row = kUnknown;
  double ms_per_active_slot = kUnknown;
  double ms_per_visit = kUnknown;
  double latency_ms = 0;
  bool overlap = true;

  static LayerPrice of(const Expert& expert, const Roof& roof, const Calibration& calibration, bool overlap) {
    const double bytes_per_ms = roof.hbm_tb_per_s * 1e9 * calibration.memory_efficiency;
    return {expert.flops_per_visit / (roof.peak_tflops * 1e9 * calibration.compute_efficiency),
            expert.weight_bytes / bytes_per_ms, expert.visit_bytes / bytes_per_ms,
            calibration.layer_latency_us / 1e3, overlap};
  }
  [[nodiscard]] bool known() const { return ms_per_row + ms_per_active_slot + ms_per_visit >= 0; }
  [[nodiscard]] double ms(double visits, double active_slots, double rows) const {
    const double compute = rows * ms_per_row;
    const double memory = active_slots * ms_per_active_slot + visits * ms_per_visit;
    return latency_ms + (overlap ? std::max(compute, memory) : compute + memory);
  }
  [[nodiscard]] double ms(const GpuLoad& load) const {
    if (!known()) return kUnknown;
    return ms(static_cast<double>(load.visits), static_cast<double>(load.active_slots),
              static_cast<double>(load.rows));
  }
};

/// The experts that uniformly routed tokens touch, on average.
double experts_touched(const Router& router, double tokens);

/// max/mean when tokens pick slots uniformly: the expected maximum of near-normal loads, with a term for their
/// skew. `variance_factor` is 1 for independent tokens.
double estimated_max_over_mean(const Cluster& cluster, int top_k, double tokens_per_gpu, double variance_factor);

/// By how much correlation within requests multiplies the variance of a count.
double variance_factor(const Batch& batch, double request_correlation);

}  // namespace moecarlo
