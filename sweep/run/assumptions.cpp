#include "sweep/run/assumptions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sweep/resolve/limits.hpp"
#include "sweep/run/results.hpp"

namespace moecarlo {
namespace {

void note_policies(const Row& row, const RoutingModel& routing, Notes& notes) {
  const PlacementPolicy& policy = find_named(placement_policies(), row.text("placement"));
  const bool uniform = row.text("routing") == "uniform";
  if (policy.follows_load && row["window"] == 0 && !row.has("plan_traffic") && (!uniform || row["drift"] > 0)) {
    notes.assume("the plan knows the true popularity; set window, drift or plan_traffic to make it earn that");
  }
  if (uniform && row["drift"] == 0 && row["redundant_slots"] + row["redundant_slots_per_gpu"] > 0) {
    notes.assume("uniform routing, under which redundant slots can only cost");
  }
  if (row.text("dispatch") == "optimal") notes.assume("optimal dispatch is a bound: its per-step solver is free");
  if (routing.needs_traffic() && row.flag("drafter"))
    notes.assume("the drafter, which the traffic does not cover, routes uniformly");
  if (!policy.follows_load && row["interval"] + row["window"] > 0) {
    notes.note(fmt::format("placement = {} never changes, so window and interval do nothing to it", policy.name));
  } else if (row["interval"] > 0 && !row.has("moved_slots")) {
    notes.warn("the run ends before its first rebalance, so no weight moves are priced; raise steps or stride");
  } else if (row["interval"] > 0 &&
             age_bias(row.large("stride"), row.large("interval"), row.large("steps")) > 0.1) {
    notes.warn(fmt::format(
        "stride = {} scores steps unevenly between rebalances, which biases the result; leave stride out",
        row["stride"]));
  }
}

void note_sampling(const Row& row, Notes& notes) {
  const RoutingModel& routing = find_named(routing_models(), row.text("routing"));
  if (row.has("traffic") && !routing.needs_traffic()) {
    notes.note(fmt::format("routing = {} takes only the model's shape from the traffic", routing.name));
  }
  if (routing.source == Source::kEven) return;
  if (!routing.is_forced()) note_policies(row, routing, notes);
  if (routing.source != Source::kReplay) {
    if (row["request_correlation"] == 0)
      notes.assume("independent tokens; those of one real request pick alike (request_correlation)");
    if (row["layers"] > 1) notes.assume("independent layers, which makes the tail of step times too thin");
  }
  if (row.flag("thin_tail"))
    notes.note("with under 1000 steps, a 99th percentile may rest on few samples (thin_tail)");
  if (!row.has("max_over_mean_se")) notes.note("a run is too short to have a standard error; raise steps");
  if (row.has("target_se") && !(row["max_over_mean_se"] < row["target_se"])) {
    notes.warn(fmt::format("target_se = {} was not met within steps = {:.0f}", row["target_se"], row["steps"]));
  }
  if (row.flag("upper_bound")) {
    notes.warn(
        "record = maxima kept only each layer-step's two maxima, so pricing them together gives an upper bound");
  }
}

void note_times(const Row& row, Notes& notes) {
  std::vector<std::string_view> missing;
  for (const Field key : {Field("hidden"), Field("expert_width"), Field("weight_format")}) {
    if (!row.has(key)) missing.push_back(key->name);
  }
  if (!missing.empty()) return notes.note(fmt::format("times need model, or else {}", fmt::join(missing, ", ")));
  if (row["compute_efficiency"] == 1 && row["memory_efficiency"] == 1) {
    notes.assume("datasheet peaks, which real kernels do not reach; moecarlo calibrate fits the efficiencies");
  }
  if (!row.has("exchange_ms") || !row.has("domain_gpus")) {
    notes.warn(
        "pricing exchanges needs domain_gpus, link_gb_per_s and nic_gbit_per_s, which the hardware file lacks");
  } else if (!has_exchange(row) && row["ep"] > 1 && row.text("exchange") == "auto") {
    notes.assume("dispatch and combine are hidden inside the scale-up domain; exchange = serial prices them");
  }
  if (row.has("baseline")) {
    notes.assume("the time outside routed experts is the baseline's at every EP width");
  } else if (!row.has("rest_ms")) {
    notes.note("step_ms and the speeds need the time outside routed experts: give --baseline or --rest-ms");
  }
  if (row["context"] == 0) {
    notes.note("memory figures leave out the KV cache; give --context");
  } else if (!row.has("kv_gb")) {
    notes.warn("memory figures leave out the KV cache, because kv_bytes_per_token is not known; give it");
  }
  if (row["fits"] == 0) notes.warn("some points do not fit in memory (fits)");
}

}  // namespace

void note_assumptions(std::span<const Point> points, Notes& notes) {
  for (const Point& point : points) {
    const Row& row = point.row;
    if (row["ep"] > row["experts"]) notes.assume("more GPUs than experts, so the extra ones hold only copies");
    if (row.has("steps_sampled")) note_sampling(row, notes);
    if (point.was_given("skew") && row.text("routing") != "zipf" && row.text("routing") != "lognormal")
      notes.warn(
          fmt::format("skew does nothing to routing = {}; it is for zipf and lognormal", row.text("routing")));
    note_times(row, notes);
    if (point.was_given("domain_gpus")) notes.assume("the scale-up domain is domain_gpus, not the hardware's own");
  }
}

}  // namespace moecarlo
