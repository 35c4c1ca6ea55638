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

/// Of one pass through one layer.
StagePrice single_price(const Spec& spec, const Stage& stage) {
  const Serving& serving = spec.serving;
  const bool fused = serving.exchange.mode == ExchangeMode::kFused;
  return {!spec.uses_kernels() ? LayerPrice::of(spec.model.expert(), spec.hardware.roof(), serving.layer)
          : fused              ? kernels_of(spec).fused_experts(spec.model)
                               : kernels_of(spec).experts(spec.model),
          ExchangePrice::of(stage, serving.phase, spec.model.expert().visit_bytes, spec.hardware.fabric,
                            serving.exchange, serving.constants, serving.factors)};
}

/// The exchange waits for the GPU with the most to send, and under kernels for the slowest too.
void add_unequal_gpus(const Spec& spec, StagePrice& price) {
  const Scenario& scenario = spec.scenario;
  price.experts.speeds = spec.serving.gpu_speeds;
  if (spec.uses_kernels()) price.exchange.ms_per_visit /= price.experts.slowest_speed();
  if (scenario.unequal_whole_batches)
    price.exchange.sender_over_mean =
        static_cast<double>(scenario.fullest_batch().tokens) * scenario.gpus() / scenario.whole_demand().tokens();
}

void repeat(StagePrice& price, double count) {
  price.experts = price.experts.times(count);
  price.exchange.latency_ms *= count;
  price.exchange.ms_per_visit *= count;
}

/// The samples are of the first pass, in each of the drafter's layers, so their mean is that pass. The later passes
/// are small, and go in at their mean load as a fixed time.
void make_draft_passes(const Spec& spec, StagePrice& price) {
  const Stage& drafter = spec.scenario.stages.back();
  const int requests = drafter.batches.front().requests;
  const GpuLoad load = mean_load(spec.scenario, drafter, {requests, requests});
  const double experts_ms = price.experts.ms(load);
  const double exchange_ms =
      price.exchange.latency_ms + static_cast<double>(load.visits) * price.exchange.ms_per_visit;
  price.experts.latency_ms += later_draft_passes(spec) * experts_ms;
  price.exchange.latency_ms += later_draft_passes(spec) * exchange_ms;
  repeat(price, 1.0 / drafter.layers());
}

/// Under two-batch overlap, one half's exchange hides behind all the other half's work: its experts and, where they
/// are known, its attention and MLPs, which are shared among the layers by their visits.
void overlap_halves(const Spec& spec, std::vector<StagePrice>& prices) {
  const BackboneTimes backbone = backbone_times(spec);
  const double cover_ms = is_known(backbone.total_ms()) ? backbone.attention_ms + backbone.dense_ms : 0;
  double visits = 0;
  for (const Stage& stage : spec.scenario.stages) {
    for (const Batch& batch : stage.batches) visits += stage.even_visits(batch);
  }
  for (StagePrice& price : prices) {
    repeat(price, spec.scenario.passes);
    price.exchange.overlapped = true;
    price.exchange.cover_ms_per_visit = cover_ms / std::max(1.0, visits);
  }
}

}  // namespace

std::vector<StagePrice> stage_prices(const Spec& spec) {
  std::vector<StagePrice> prices;
  prices.reserve(spec.scenario.stages.size());
  for (const Stage& stage : spec.scenario.stages) prices.push_back(single_price(spec, stage));
  for (StagePrice& price : prices) add_unequal_gpus(spec, price);
  if (drafts_in_passes(spec)) make_draft_passes(spec, prices.back());
  if (spec.scenario.passes > 1) overlap_halves(spec, prices);
  return prices;
}

GpuTime relative_price(const Spec& spec) {
  const StagePrice price = stage_prices(spec).front();
  const LayerPrice& experts = price.experts;
  const GpuLoad load = mean_load(spec.scenario, spec.scenario.main(), spec.scenario.first_layer_batch());
  const bool exposed = price.exchange.even_ms(static_cast<double>(load.visits), experts.ms(load)) > 0;
  return {experts.ms_per_active_slot / experts.ms_per_row,
          experts.ms_per_visit / experts.ms_per_row,
          experts.serial_ms_per_visit / experts.ms_per_row,
          exposed ? price.exchange.ms_per_visit / experts.ms_per_row : 0,
          0,
          experts.blend,
          experts.speeds};
}

GpuLoad mean_load(const Scenario& scenario, const Stage& stage, const Batch& batch) {
  return even_load(stage.even_visits(batch), stage.cluster.slots_per_gpu(), scenario.row_padding);
}

MoeTimes times_at_mean_load(const Spec& spec) {
  const auto prices = stage_prices(spec);
  MoeTimes times;
  times.expert_ms = times.exchange_ms = times.compute_bound_ms = 0;
  for (size_t i = 0; i < prices.size(); ++i) {
    const Stage& stage = spec.scenario.stages[i];
    for (const Batch& batch : stage.batches) {
      const GpuLoad load = mean_load(spec.scenario, stage, batch);
      const auto visits = static_cast<double>(load.visits);
      const double layer_ms = prices[i].experts.ms(load);
      times.expert_ms += layer_ms;
      times.compute_bound_ms += prices[i].experts.is_compute_bound(load) ? layer_ms : 0;
      times.exchange_ms += prices[i].exchange.ms(visits, visits, layer_ms);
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
  const double requests = static_cast<double>(scenario.whole_demand().requests()) / scenario.gpus();
  cost.moe_us_per_token = kUsPerMs * cost.moe_ms / (requests * tokens_gained(spec));
  const bool from_kernels = std::holds_alternative<KernelRest>(spec.serving.rest);
  if (from_kernels) cost.backbone = backbone_times(spec);
  cost.rest_ms = from_kernels ? cost.backbone.total_ms() : rest_ms(spec, cost.moe_ms, measured_rest);
  cost.step_ms = cost.rest_ms + cost.moe_ms;
  if (from_kernels) {
    cost.step_ms_low = cost.step_ms * spec.serving.constants.band_low;
    cost.step_ms_high = cost.step_ms * spec.serving.constants.band_high;
  }
  cost.user_tokens_per_s = tokens_gained(spec) * kMsPerSecond / cost.step_ms;
  cost.gpu_tokens_per_s = cost.user_tokens_per_s * requests;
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
