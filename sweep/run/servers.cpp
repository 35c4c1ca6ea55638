#include "sweep/run/servers.hpp"

#include <fmt/ranges.h>

#include "sweep/resolve/ids.hpp"
#include "sweep/resolve/spec.hpp"
#include "sweep/run/curve_sampling.hpp"

namespace moecarlo {
namespace {

StepModel step_model_of(const Spec& spec) {
  constexpr int kUsualTokens = 1024;
  StepOptions options = spec.serving.step;
  options.tabulated_tokens = spec.serving.phase == Phase::kDecode ? kUsualTokens : 0;
  return {shard(spec.model, spec.layout), spec.hardware, spec.serving.time, options};
}

}  // namespace

Server ServerMaker::make_at_mean_load(const ServePoint& point) {
  Server server{{},
                point.concurrency.value_or(INT64_MAX),
                point.overhead_ms,
                point.load.block_tokens > 0,
                point.cached_input_share};
  for (const PoolPlan& pool : point.pools) {
    const Spec& spec = pool.point.spec;
    server.pools.push_back({.role = pool.role,
                            .instances = pool.instances,
                            .scheduling = pool.scheduling,
                            .cache = pool.cache,
                            .decode_steps = step_model_of(spec),
                            .prompt_steps = step_model_of(pool.prompts.spec),
                            .curves = nullptr,
                            .least_prompt_step_ms = pool.least_prompt_step_ms,
                            .accept_length = spec.serving.accept_length.value_or(1),
                            .transfer_ms_per_byte = spec.hardware.fabric.nic_ms_per_byte()});
  }
  return server;
}

Server ServerMaker::make(const ServePoint& point) {
  Server server = make_at_mean_load(point);
  for (size_t pool = 0; pool < point.pools.size(); ++pool) {
    const Point& own = point.pools[pool].point;
    const Sampled& found = sampled(own);
    MoeTimes moves;
    moves.max_moved_slots = found.max_moved_slots;
    server.pools[pool].curves = found.curves;
    server.pools[pool].rebalance_ms_per_step = price_step(own.spec, moves).rebalance_ms;
  }
  return server;
}

const ServerMaker::Sampled& ServerMaker::sampled(const Point& point) {
  // A curve is by the group's tokens, so it serves any attention, and either phase.
  Row keys = point.keys.row;
  for (const Field key :
       {Field("attention_tp"), Field("phase"), Field("prefill_layers"), Field("prefill_tail_tokens")})
    keys.clear(key);
  const GpuTime price = unit_price(point.spec);
  const std::string id = fmt::format("{} {} {} {}", samples_id(keys, *inputs_), price.active_slot,
                                     price.visit_serial, fmt::join(point.spec.serving.step.speeds.by_gpu, " "));
  if (!sampled_.contains(id)) {
    SampledCurves found = sample_curves(point.spec, loaded_scenario(point, *inputs_), cancel_);
    sampled_[id] = {std::make_shared<const std::vector<ExpertCurve>>(std::move(found.by_stage)),
                    found.max_moved_slots};
  }
  return sampled_[id];
}

}  // namespace moecarlo
