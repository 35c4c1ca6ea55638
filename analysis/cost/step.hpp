#pragma once

#include "analysis/cost/spec.hpp"

// The one price of a step, which every command uses.
namespace moecarlo {

/// What the MoE layers take, from samples or at the mean load: means per step, and the last two per rebalance.
struct MoeTimes {
  double expert_ms = kUnknown;
  double expert_ms_se = kUnknown;
  double expert_ms_p99 = kUnknown;
  double imbalance_ms = kUnknown;
  double imbalance_ms_se = kUnknown;
  double exchange_ms = kUnknown;
  double moved_slots = kUnknown;
  double max_moved_slots = kUnknown;  ///< each layer's most on one GPU, summed

  [[nodiscard]] double mean_gpu_ms() const { return expert_ms - imbalance_ms; }
  /// Of sampled times: only each layer-step's maxima were there to price.
  [[nodiscard]] bool is_upper_bound() const { return is_known(expert_ms) && !is_known(imbalance_ms); }
};

struct StepCost {
  double moved_slots = kUnknown;
  double moved_gb = kUnknown;
  double rebalance_ms = kUnknown;
  double moe_ms = kUnknown;
  double moe_us_per_token = kUnknown;  ///< for each token gained on a GPU
  double rest_ms = kUnknown;
  double step_ms = kUnknown;
  double user_tokens_per_s = kUnknown;
  double gpu_tokens_per_s = kUnknown;
};

/// The prices of one layer-step, by which samples become MoeTimes. There is an exchange's for each stage.
LayerPrice layer_price(const Spec& spec);
std::vector<ExchangePrice> exchange_prices(const Spec& spec);

/// A GPU's work in one layer of a stage, if every slot has the mean load.
GpuLoad mean_load(const Scenario& scenario, const Stage& stage, const Batch& batch);
MoeTimes times_at_mean_load(const Spec& spec);

/// `measured_rest` is read only for a BaselineRest.
StepCost price_step(const Spec& spec, const MoeTimes& times, std::span<const Knot> measured_rest = {});

/// The tokens that one request gains in a step.
double tokens_gained(const Spec& spec);
/// The step that gives each request this many tokens a second.
double step_ms_at_speed(const Spec& spec, double user_tokens_per_s);

}  // namespace moecarlo
