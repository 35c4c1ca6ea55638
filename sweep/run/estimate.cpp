#include "sweep/run/estimate.hpp"

#include <chrono>

#include "sim/engine/engine.hpp"
#include "sim/routing/drift.hpp"
#include "sweep/resolve/spec.hpp"

namespace moecarlo {
namespace {

double sampling_ns(const Scenario& scenario, const Stage& stage, const Batch& batch, Detail needed) {
  const Router& router = stage.router;
  const Demand demand{stage.cluster.gpus, batch, scenario.request_correlation};
  const double picks = static_cast<double>(demand.tokens()) * router.top_k;
  const double binomials = router.experts * (1 + router.top_k / 2.0) * (router.limits_groups() ? 1.2 : 1);
  if (stage.routing->source == Source::kEven) return 0;
  if (stage.routing->source == Source::kReplay) return 3 * picks;
  const auto sampler =
      (scenario.sampler != nullptr ? *scenario.sampler : automatic_sampler(router, demand, needed)).name;
  if (sampler == "reference")
    return needed != Detail::kCounts ? 3.0 * demand.tokens() * router.experts : 70 * binomials;
  if (sampler == "tokens") return picks * (router.limits_groups() ? 7 : 2);
  const double passes = sampler == "counts" ? 1 : demand.gpus;
  return passes * 1.5 * binomials *
         std::clamp(0.3 + 0.09 * std::log2(1 + picks / passes / router.experts), 0.3, 1.3) *
         (demand.correlated() ? 1.8 : 1);
}

double layer_ns(const Scenario& scenario, const Stage& stage, const Batch& batch, double steps) {
  const bool forced = stage.routing->is_forced();
  const double experts = stage.router.experts;
  const double slots = stage.cluster.slots;
  const double gpus = stage.cluster.gpus;
  const double fit = 100 * experts * stage.router.top_k * (stage.router.limits_groups() ? 1.5 : 1);
  const double span = steps * static_cast<double>(scenario.stride);
  double total = fit + steps * (sampling_ns(scenario, stage, batch, scenario.detail(stage)) + slots / 4 + 2 * gpus +
                                (!forced && scenario.dispatch->rebalances ? 50 * gpus : 0));
  if (scenario.drifts(stage)) total += fit * std::min(steps, span / kDriftBlock);
  if (forced || !stage.placement->follows_load) return total;

  const bool again = scenario.rebalances(stage);
  const double watched =
      scenario.window > 0 || !stage.placement->needs_steps ? static_cast<double>(scenario.window) : 1000;
  double plan = 200 * slots + watched * (sampling_ns(scenario, stage, batch, Detail::kCounts) +
                                         (scenario.drifts(stage) ? fit / kDriftBlock : 0));
  if (stage.placement->needs_steps) plan += 0.1 * watched * slots * gpus;
  if (stage.placement->knows_dispatch) plan += (again ? 1e4 : 1e5) * slots;
  return total + plan * (again ? std::min(2 * steps, 1 + span / static_cast<double>(scenario.interval)) : 1);
}

double nominal_seconds(const Scenario& scenario, double steps) {
  double total = 0;
  for (const Stage& stage : scenario.stages) {
    // Layers differ only in prefill, where the later ones have a batch of their own.
    const auto full = std::ranges::count(stage.batches, stage.batches.front().tokens, &Batch::tokens);
    total += static_cast<double>(full) * layer_ns(scenario, stage, stage.batches.front(), steps) +
             static_cast<double>(stage.layers() - full) * layer_ns(scenario, stage, stage.batches.back(), steps);
  }
  return total / 1e9;
}

/// The bytes for a count whose values span `range`.
double packed_bytes(double range) { return std::ceil(std::log2(1 + range)) / 8; }

}  // namespace

double expected_steps(const Row& keys) {
  if (!keys.has("target_se")) return keys["steps"];
  // The largest of many near-normal loads has about half the deviation of one.
  const double variance = 0.25 / (keys["tokens_per_gpu"] * keys["top_k"]) / keys["layers"];
  return std::min(keys["steps"], std::max<double>(kBlockSteps, variance / std::pow(keys["target_se"], 2)));
}

double nominal_seconds(const Row& keys) { return nominal_seconds(outline_scenario(keys), expected_steps(keys)); }

double machine_slowness() {
  Scenario probe;
  probe.stages.push_back({{384, 6},
                          {64, 448},
                          {0},
                          {Batch{240, 240}},
                          &find_named(routing_models(), "uniform"),
                          &find_named(placement_policies(), "linear"),
                          {},
                          {},
                          {}});
  probe.dispatch = &find_named(dispatch_rules(), "random");
  probe.steps = kBlockSteps;
  Engine engine(probe);
  std::chrono::duration<double> best(INFINITY);
  for (int repeat = 0; repeat < 20; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    engine.run([](const Block&) { return [] { return true; }; });
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count() / (nominal_seconds(probe, kBlockSteps) - nominal_seconds(probe, 0));
}

StoredBytes expected_bytes(const Row& keys) {
  const Scenario scenario = outline_scenario(keys);
  const double steps = expected_steps(keys);
  StoredBytes bytes;
  for (const Stage& stage : scenario.stages) {
    const Cluster& cluster = stage.cluster;
    const double mean = keys["tokens_per_gpu"] * stage.router.top_k;
    const double per_slot = mean / cluster.slots_per_gpu();
    const bool even = stage.routing->source == Source::kEven;
    const bool flat = stage.routing->is_forced() || stage.routing->name == "uniform";
    const double visits = even ? 0
                               : packed_bytes(9 * std::sqrt(mean) + (flat                            ? 0
                                                                     : stage.placement->follows_load ? 0.1
                                                                                                     : 2) *
                                                                        mean);
    const double active = even || (flat && per_slot > 30)
                              ? 0
                              : packed_bytes(std::min(cluster.slots_per_gpu() / 2.0, 3 + 20 / per_slot));
    double per_cell = 8 + visits + active;
    if (scenario.record != Record::kMaxima)
      per_cell += cluster.gpus * (visits * (scenario.row_padding > 1 ? 2 : 1) + active);
    if (scenario.record == Record::kSlots && !even)
      per_cell += cluster.slots * packed_bytes(9 * std::sqrt(per_slot) + (flat ? 1 : 4) * per_slot);
    const double plans =
        scenario.rebalances(stage) ? std::min(steps, 1 + steps * keys["stride"] / keys["interval"]) : 1;
    bytes.samples += stage.layers() * (steps * per_cell + 8.0 * stage.router.experts +
                                       plans * cluster.slots * packed_bytes(stage.router.experts)) +
                     steps * 10;
    bytes.per_point += steps * (10 + stage.layers() * (scenario.record == Record::kMaxima ? 17 : 9)) + 10e3;
    bytes.overhead += 24e3 + 8.0 * (steps + cluster.slots + stage.router.experts);
  }
  return bytes;
}

}  // namespace moecarlo
