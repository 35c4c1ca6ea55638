#include "sweep/run/estimate.hpp"

#include <chrono>
#include <cmath>

#include "sim/engine/engine.hpp"
#include "sim/named.hpp"
#include "sim/routing/drift.hpp"

namespace moecarlo {
namespace {

// Nanoseconds on one thread, read off the benchmarks. They need only be right within a factor of two or so.
constexpr double kNsPerVectorBinomial = 1.5;  // for one lane, at a large batch
constexpr double kNsPerScalarBinomial = 70;
constexpr double kNsPerScalarChoice = 3;
constexpr double kNsPerReplayedPick = 3;
constexpr double kNsPerAliasPick = 2;
constexpr double kNsPerOrderedPick = 7;
constexpr double kNsToTallySlot = 0.25;
constexpr double kNsToTallyGpu = 2;
constexpr double kNsToSolveGpu = 50;   // under optimal dispatch
constexpr double kNsToFitCell = 100;   // for each expert and pick
constexpr double kNsToPackSlot = 200;  // as EPLB does
constexpr double kNsToTryPeak = 0.1;   // for each step, slot and GPU under step_peak
constexpr double kNsToAnnealSlot = 1e5;
constexpr double kNsToAnnealSlotInHurry = 1e4;
// How many times as long.
constexpr double kSamplingWithGroups = 1.2;
constexpr double kFittingWithGroups = 1.5;
constexpr double kSamplingWithCorrelation = 1.8;

/// A binomial of few trials ends sooner. This is its time over a large one's, by the visits to the mean expert.
double binomial_effort(double visits) {
  constexpr double kLeast = 0.3;
  constexpr double kPerDoubling = 0.09;
  constexpr double kMost = 1.3;
  return std::min(kLeast + kPerDoubling * std::log2(1 + visits), kMost);
}

double sampling_ns(const Scenario& scenario, const Stage& stage, const Batch& batch, Detail needed) {
  const Router& router = stage.router;
  const Demand demand{stage.cluster.gpus, batch, scenario.request_correlation};
  const double picks = static_cast<double>(demand.tokens()) * router.top_k;
  const double binomials =
      router.experts * (1 + router.top_k / 2.0) * (router.limits_groups() ? kSamplingWithGroups : 1);
  if (stage.routing->source == Source::kEven) return 0;
  if (stage.routing->source == Source::kReplay) return kNsPerReplayedPick * picks;
  const SamplerKind& sampler = choose_sampler(scenario.sampler, router, demand, needed);
  if (sampler.make == reference_sampler) {
    return needed == Detail::kCounts ? kNsPerScalarBinomial * binomials
                                     : kNsPerScalarChoice * demand.tokens() * router.experts;
  }
  if (sampler.make == token_sampler) return picks * (router.limits_groups() ? kNsPerOrderedPick : kNsPerAliasPick);
  const double passes = sampler.make == count_sampler ? 1 : demand.gpus;
  return passes * binomials * kNsPerVectorBinomial * binomial_effort(picks / passes / router.experts) *
         (demand.correlated() ? kSamplingWithCorrelation : 1);
}

double fitting_ns(const Router& router) {
  return kNsToFitCell * router.experts * router.top_k * (router.limits_groups() ? kFittingWithGroups : 1);
}

/// One plan: the steps that it watches, and the policy itself.
double planning_ns(const Scenario& scenario, const Stage& stage, const Batch& batch) {
  const PlacementPolicy& policy = *stage.placement;
  const double slots = stage.cluster.slots;
  const auto watched =
      static_cast<double>(scenario.window == 0 && policy.needs_steps ? kTrialSteps : scenario.window);
  const double refitting = scenario.drifts(stage) ? fitting_ns(stage.router) / kDriftBlock : 0;
  double ns = kNsToPackSlot * slots + watched * (sampling_ns(scenario, stage, batch, Detail::kCounts) + refitting);
  if (policy.needs_steps) ns += kNsToTryPeak * watched * slots * stage.cluster.gpus;
  if (policy.knows_dispatch) ns += (scenario.rebalances(stage) ? kNsToAnnealSlotInHurry : kNsToAnnealSlot) * slots;
  return ns;
}

double layer_ns(const Scenario& scenario, const Stage& stage, const Batch& batch, double steps) {
  const bool forced = stage.routing->is_forced();
  const double per_gpu = kNsToTallyGpu + (!forced && scenario.dispatch->rebalances ? kNsToSolveGpu : 0);
  const double per_step = sampling_ns(scenario, stage, batch, scenario.detail(stage)) +
                          kNsToTallySlot * stage.cluster.slots + per_gpu * stage.cluster.gpus;
  const double span = steps * static_cast<double>(scenario.stride);
  const double fits = 1 + (scenario.drifts(stage) ? std::min(steps, span / kDriftBlock) : 0);
  const double total = steps * per_step + fits * fitting_ns(stage.router);
  if (forced || !stage.placement->follows_load) return total;
  // A scored step needs at most its own plan, and the one before to count the moves.
  const double plans =
      scenario.rebalances(stage) ? std::min(2 * steps, 1 + span / static_cast<double>(scenario.interval)) : 1;
  return total + plans * planning_ns(scenario, stage, batch);
}

double nominal_seconds(const Scenario& scenario, double steps) {
  double total = 0;
  for (const Stage& stage : scenario.stages) {
    // Layers differ only in prefill, where the later ones have a batch of their own.
    const auto full = std::ranges::count(stage.batches, stage.batches.front().tokens, &Batch::tokens);
    total += static_cast<double>(full) * layer_ns(scenario, stage, stage.batches.front(), steps) +
             static_cast<double>(stage.layers() - full) * layer_ns(scenario, stage, stage.batches.back(), steps);
  }
  return total * 1e-9;
}

/// The bytes for a count whose values span `range`.
double packed_bytes(double range) { return std::ceil(std::log2(1 + range)) / 8; }

/// The bytes of one layer-step's samples.
double layer_step_bytes(const Scenario& scenario, const Stage& stage) {
  constexpr double kDeviationsInChunk = 9;  // from a chunk's lowest count to its highest
  // What skew adds to that range, as a share of the mean.
  constexpr double kSkewOfBalancedGpus = 0.1;
  constexpr double kSkewOfGpus = 2;
  constexpr double kSkewOfSlots = 4;
  constexpr double kVisitsThatKeepAllActive = 30;
  constexpr double kLeastRangeOfActive = 3;
  constexpr double kRangeOfActiveAtOneVisit = 20;

  if (stage.routing->source == Source::kEven) return sizeof(double);
  const Cluster& cluster = stage.cluster;
  const double per_gpu = static_cast<double>(scenario.first_layer_batch().tokens) * stage.router.top_k;
  const double per_slot = per_gpu / cluster.slots_per_gpu();
  const bool flat = stage.routing->is_forced() || stage.routing->is_uniform();
  const double skew = flat ? 0 : stage.placement->follows_load ? kSkewOfBalancedGpus : kSkewOfGpus;
  const double visits = packed_bytes(kDeviationsInChunk * std::sqrt(per_gpu) + skew * per_gpu);
  const double active_range =
      std::min(cluster.slots_per_gpu() / 2.0, kLeastRangeOfActive + kRangeOfActiveAtOneVisit / per_slot);
  const double active = flat && per_slot > kVisitsThatKeepAllActive ? 0 : packed_bytes(active_range);
  double bytes = sizeof(double) + visits + active;
  if (scenario.record != Record::kMaxima)
    bytes += cluster.gpus * (visits * (scenario.row_padding > 1 ? 2 : 1) + active);
  if (scenario.record == Record::kSlots)
    bytes += cluster.slots *
             packed_bytes(kDeviationsInChunk * std::sqrt(per_slot) + (flat ? 1 : kSkewOfSlots) * per_slot);
  return bytes;
}

}  // namespace

double expected_steps(const Scenario& scenario) {
  const auto most = static_cast<double>(scenario.steps);
  if (!scenario.target_se) return most;
  // The largest of many near-normal loads has about half the deviation of one.
  const double visits = static_cast<double>(scenario.first_layer_batch().tokens) * scenario.main().router.top_k;
  const double variance = 0.25 / visits / scenario.main().layers();
  return std::min(most, std::max<double>(kBlockSteps, variance / std::pow(*scenario.target_se, 2)));
}

double nominal_seconds(const Scenario& scenario) { return nominal_seconds(scenario, expected_steps(scenario)); }

double machine_slowness() {
  constexpr int kRepeats = 20;
  Stage layer;  // one of the reference point's
  layer.router = {.experts = 384, .top_k = 6};
  layer.cluster = {.gpus = 64, .slots = 448};
  layer.layer_numbers = {0};
  layer.batches = {{.tokens = 240, .requests = 240}};
  layer.routing = &find_named(routing_models(), "uniform");
  layer.placement = &find_named(placement_policies(), "linear");
  Scenario probe;
  probe.stages = {layer};
  probe.dispatch = &find_named(dispatch_rules(), "random");
  probe.steps = kBlockSteps;
  Engine engine(probe);
  std::chrono::duration<double> best(INFINITY);
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    engine.run([](const Block&) { return [] { return true; }; });
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count() / (nominal_seconds(probe, kBlockSteps) - nominal_seconds(probe, 0));
}

StoredBytes expected_bytes(const Scenario& scenario) {
  // HDF5's headers and indexes.
  constexpr double kIndexBytesPerStep = 10;
  constexpr double kBytesPerPoint = 10e3;
  constexpr double kBytesPerSet = 24e3;
  const double steps = expected_steps(scenario);
  // A time and the slowest GPU's number; with only maxima, the imbalance too.
  const double price_bytes = sizeof(double) + 1 + (scenario.record == Record::kMaxima ? sizeof(double) : 0);
  StoredBytes bytes;
  for (const Stage& stage : scenario.stages) {
    const double experts = stage.router.experts;
    const double span = steps * static_cast<double>(scenario.stride);
    const double plans =
        scenario.rebalances(stage) ? std::min(steps, 1 + span / static_cast<double>(scenario.interval)) : 1;
    const double layer_bytes = steps * layer_step_bytes(scenario, stage) + sizeof(double) * experts +
                               plans * stage.cluster.slots * packed_bytes(experts);
    bytes.samples += stage.layers() * layer_bytes + steps * kIndexBytesPerStep;
    bytes.per_point += steps * (kIndexBytesPerStep + stage.layers() * price_bytes) + kBytesPerPoint;
    bytes.overhead += kBytesPerSet + sizeof(int64_t) * (steps + stage.cluster.slots + experts);
  }
  return bytes;
}

}  // namespace moecarlo
