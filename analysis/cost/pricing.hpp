#pragma once

#include "analysis/unknown.hpp"
#include "sim/engine/block.hpp"
#include "sim/gpu_time.hpp"

namespace moecarlo {

/// One stage's times over a block of steps.
struct StagePrices {
  // [step, layer]
  std::vector<double> layer_ms;      ///< the slowest GPU's
  std::vector<double> imbalance_ms;  ///< that, less the mean GPU's
  std::vector<int32_t> slowest_gpu;  ///< -1 where it is not known
  // [step]
  std::vector<double> expert_ms;
};

/// Prices each layer-step by its slowest GPU. Where only maxima were recorded it prices them together, as if one
/// GPU had them all, which is an upper bound.
void price_layers(const StageSamples& samples, int gpus, const GpuTime& price, const GpuSpeeds& speeds,
                  StagePrices& prices);

/// One GPU's work in a layer-step. For `gpu` -1 it is the maxima together.
GpuLoad gpu_load(const StageSamples& samples, size_t cell, int gpus, int gpu);

/// Sets each stage's `expert_ms` to the sum over its layers and those of the later stages. So the main model's
/// includes the drafter.
void sum_steps(int steps, std::span<StagePrices> stages);

/// A layer-step's busiest GPU over its mean one; 1 if it has no visits.
inline double max_over_mean(int32_t max_visits, int32_t total_visits, int gpus) {
  return total_visits > 0 ? static_cast<double>(max_visits) * gpus / total_visits : 1;
}

}  // namespace moecarlo
