#include "analysis/cost/step.hpp"

namespace moecarlo {
namespace {

double rest_ms(const Spec& spec, double moe_ms, std::span<const Knot> measured_rest) {
  const Rest& rest = spec.serving.rest;
  const double requests = spec.scenario.batch().requests;
  if (const auto* line = std::get_if<RestLine>(&rest)) return line->at(requests);
  if (std::holds_alternative<BaselineRest>(rest)) return interpolate(measured_rest, requests);
  // A step cannot be shorter than its own experts, so such a measurement says nothing about the rest.
  const auto* measured = std::get_if<MeasuredStep>(&rest);
  return measured != nullptr && measured->step_ms >= moe_ms ? measured->step_ms - moe_ms : kUnknown;
}

}  // namespace

LayerPrice layer_price(const Spec& spec) {
  return LayerPrice::of(spec.model.expert(), spec.hardware.roof(), spec.serving.layer);
}

std::vector<ExchangePrice> exchange_prices(const Spec& spec) {
  std::vector<ExchangePrice> prices;
  prices.reserve(spec.scenario.stages.size());
  for (const Stage& stage : spec.scenario.stages) {
    prices.push_back(ExchangePrice::of(stage.router, stage.cluster.gpus, spec.model.expert().visit_bytes,
                                       spec.hardware.fabric, spec.serving.exchange));
  }
  return prices;
}

GpuLoad mean_load(const Scenario& scenario, const Stage& stage, const Batch& batch) {
  return even_load(stage.even_visits(batch), stage.cluster.slots_per_gpu(), scenario.row_padding);
}

MoeTimes times_at_mean_load(const Spec& spec) {
  const LayerPrice price = layer_price(spec);
  const auto exchanges = exchange_prices(spec);
  MoeTimes times;
  times.expert_ms = times.exchange_ms = 0;
  for (size_t i = 0; i < exchanges.size(); ++i) {
    const Stage& stage = spec.scenario.stages[i];
    for (const Batch& batch : stage.batches) {
      const GpuLoad load = mean_load(spec.scenario, stage, batch);
      times.expert_ms += price.ms(load);
      times.exchange_ms += exchanges[i].ms(static_cast<double>(load.visits), price.ms(load));
    }
  }
  return times;
}

StepCost price_step(const Spec& spec, const MoeTimes& times, std::span<const Knot> measured_rest) {
  const Scenario& scenario = spec.scenario;
  const double weight_bytes = spec.model.expert().weight_bytes;
  StepCost cost;
  cost.moved_slots = cost.rebalance_ms = 0;
  if (scenario.rebalances(scenario.main())) {
    // Where no rebalance was sampled, the stall alone is charged, and a note says so.
    const double fetched_bytes = times.max_moved_slots > 0 ? times.max_moved_slots * weight_bytes : 0;
    cost.moved_slots = times.moved_slots;
    cost.rebalance_ms = rebalance_ms_per_step(spec.serving.rebalancing, fetched_bytes, spec.hardware.fabric,
                                              scenario.gpus(), scenario.interval);
  }
  cost.moved_gb = cost.moved_slots * weight_bytes / kBytesPerGb;
  cost.moe_ms = times.expert_ms + times.exchange_ms + cost.rebalance_ms;
  cost.moe_us_per_token = kUsPerMs * cost.moe_ms / (scenario.batch().requests * tokens_gained(spec));
  cost.rest_ms = rest_ms(spec, cost.moe_ms, measured_rest);
  cost.step_ms = cost.rest_ms + cost.moe_ms;
  cost.user_tokens_per_s = tokens_gained(spec) * kMsPerSecond / cost.step_ms;
  cost.gpu_tokens_per_s = cost.user_tokens_per_s * scenario.batch().requests;
  return cost;
}

double tokens_gained(const Spec& spec) {
  const Batch& batch = spec.scenario.batch();
  const Serving& serving = spec.serving;
  const double mean_size = static_cast<double>(batch.tokens) / batch.requests;
  if (serving.phase == Phase::kPrefill) return mean_size;
  // Where the batch is no whole number of requests, they are credited with the tokens that were priced.
  const bool whole = std::round(batch.requests * serving.tokens_per_request) == batch.tokens;
  const double drafts = (whole ? serving.tokens_per_request : mean_size) - 1;
  return 1 + drafts * serving.draft_acceptance;
}

double step_ms_at_speed(const Spec& spec, double user_tokens_per_s) {
  return tokens_gained(spec) * kMsPerSecond / user_tokens_per_s;
}

}  // namespace moecarlo
