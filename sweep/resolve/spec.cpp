#include "sweep/resolve/spec.hpp"

#include <numeric>

namespace moecarlo {
namespace {

Cluster cluster_of(const Row& row, Field experts) {
  return {row.whole("ep"), static_cast<int>(slots_of(row, experts)), row.whole("gpus_per_node")};
}

Stage drafter_stage(const Row& row, const Stage& main, int first_layer) {
  Stage stage = main;
  const Router own{row.whole("drafter_experts"), row.whole("drafter_top_k")};
  if (own.experts != main.router.experts || own.top_k != main.router.top_k) stage.router = own;
  stage.cluster = cluster_of(row, "drafter_experts");
  stage.layer_numbers.resize(row.whole("drafter_layers"));
  std::iota(stage.layer_numbers.begin(), stage.layer_numbers.end(), first_layer);
  stage.batches.assign(stage.layer_numbers.size(), main.batches.front());
  // Dumps and placement files do not cover the drafter.
  if (main.routing->needs_traffic()) stage.routing = &find_named(routing_models(), "uniform");
  if (main.placement->place == nullptr || (main.placement->by_node && stage.router.groups != main.router.groups)) {
    stage.placement = &find_named(placement_policies(), "eplb");
  }
  return stage;
}

}  // namespace

Router router_of(const Row& row) {
  return {row.whole("experts"), row.whole("top_k"), row.whole("groups"), row.whole("groups_kept")};
}

int64_t slots_of(const Row& row, Field experts) {
  return slot_total(row.large(experts), row.large("ep"), row.large("redundant_slots"),
                    row.large("redundant_slots_per_gpu"));
}

Scenario outline_scenario(const Row& row) {
  const LayerNumbers numbers(row.whole("layers"), row.text("dense_layers"));
  const Batch batch{row.whole("tokens_per_gpu"), row.whole("requests_per_gpu")};
  Stage main;
  main.router = router_of(row);
  main.cluster = cluster_of(row, "experts");
  main.layer_numbers = numbers.moe;
  main.batches.assign(numbers.moe.size(), batch);
  if (row.text("phase") == "prefill") {
    const auto tail = std::min<int64_t>(batch.tokens, batch.requests * row.large("prefill_tail_tokens"));
    std::fill(main.batches.begin() + row.whole("prefill_layers"), main.batches.end(),
              Batch{static_cast<int>(tail), batch.requests});
  }
  main.routing = &find_named(routing_models(), row.text("routing"));
  main.placement = &find_named(placement_policies(), row.text("placement"));

  Scenario scenario;
  scenario.stages.push_back(main);
  if (row.flag("drafter")) scenario.stages.push_back(drafter_stage(row, main, numbers.total));
  scenario.skew = row["skew"];
  scenario.request_correlation = row["request_correlation"];
  scenario.drift = row["drift"];
  scenario.drift_steps = row.large("drift_steps");
  scenario.window = row.large("window");
  scenario.interval = row.large("interval");
  scenario.dispatch = &find_named(dispatch_rules(), row.text("dispatch"));
  if (row.text("sampler") != "auto") scenario.sampler = &find_named(sampler_kinds(), row.text("sampler"));
  scenario.row_padding = row.whole("row_padding");
  scenario.steps = row.large("steps");
  scenario.stride = row.large("stride");
  scenario.seed = row.large("seed");
  scenario.popularity_seed = row.large("popularity_seed");
  const std::string& record = row.text("record");
  scenario.record = record == "maxima" ? Record::kMaxima : record == "gpus" ? Record::kGpus : Record::kSlots;
  return scenario;
}

Scenario make_scenario(const Row& row, Inputs& inputs) {
  Scenario scenario = outline_scenario(row);
  Stage& main = scenario.stages.front();
  if (main.routing->needs_traffic()) main.traffic = inputs.traffic(row, "traffic").traffic;
  if (row.has("plan_traffic")) main.plan_traffic = inputs.traffic(row, "plan_traffic").traffic;
  if (main.placement->place == nullptr) main.given_placements = inputs.placements(row);
  return scenario;
}

Dependence dependence_of(const Scenario& scenario) {
  const Stage& main = scenario.stages.front();
  const bool replays = main.routing->source == Source::kReplay;
  Dependence dependence =
      Dependence::of(scenario.time_scale(), scenario.drifts(main) ? scenario.drift_steps : 0,
                     scenario.rebalances(main) ? scenario.interval : 0, scenario.stride, !replays);
  // Recorded steps may be correlated in ways that no key describes.
  if (replays)
    dependence.batch_steps = std::max(dependence.batch_steps, std::min<int64_t>(scenario.steps / 20, 50));
  return dependence;
}

}  // namespace moecarlo
