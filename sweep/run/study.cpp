#include "sweep/run/study.hpp"

#include <unordered_map>

#include "analysis/planning/ranking.hpp"
#include "io/text/words.hpp"
#include "sweep/resolve/resolve.hpp"
#include "sweep/resolve/spec.hpp"
#include "sweep/run/results.hpp"

namespace moecarlo {
namespace {

/// The configuration of one measurement: the baseline's keys, and the point's where it has none.
Point configuration_of(const Point& user, const Row& measured, double requests, Inputs& inputs) {
  Point point = user;
  Row& row = point.row;
  const auto forget = [&](std::initializer_list<Field> keys) {
    for (const Field key : keys) {
      row.clear(key);
      point.given[key.index] = false;
    }
  };
  bool read_files = measured.has("model");
  for (const Field key : all_keys()) {
    if ((key->of_model && measured.has("model")) || (key->of_hardware && measured.has("hardware"))) forget({key});
    read_files = read_files || (key->type == Type::kPath && measured.has(key));
  }
  if (measured.has("model")) forget({"drafter", "visit_bytes"});
  if (measured.has("tokens_per_request") && !user.was_given("drafter")) forget({"drafter"});
  if (measured.has("redundant_slots") || measured.has("redundant_slots_per_gpu"))
    forget({"redundant_slots", "redundant_slots_per_gpu"});
  if (measured.has("engine")) forget({"dispatch"});
  if (measured.has("routing")) {
    const RoutingModel& routing = find_named(routing_models(), measured.text("routing"));
    if (!routing.needs_traffic()) forget({"traffic", "traffic_array", "traffic_placement"});
    if (!routing.needs_traffic() && !user.was_given("request_correlation")) forget({"request_correlation"});
    if (routing.is_forced()) {
      forget({"skew", "popularity_seed", "request_correlation", "drift", "drift_steps", "placement",
              "placement_file", "plan_traffic", "window", "interval", "stride", "engine", "dispatch",
              "rebalance_ms"});
    }
  }
  if (!user.was_given("stride")) forget({"stride"});
  forget({"tokens_per_gpu", "record", "baseline"});
  for (const Field result : fields_of(Role::kResult)) row.clear(result);
  row.overlay(measured);
  row["requests_per_gpu"] = requests;
  point.given |= given_point(measured).given;
  resolve_sampling(point, inputs, read_files || (row.text("placement") == "file" && row["ep"] != user.row["ep"]));
  resolve_time(point, inputs);
  return point;
}

void warn_if_outside(const Row& row, const Baseline& baseline, const Row& measured, Notes& notes) {
  const std::string name = printable(row.text("baseline"));
  for (const Field key : {Field("model"), Field("hardware"), Field("context"), Field("tokens_per_request")}) {
    if (same_value(row[key], measured[key])) continue;
    notes.warn(fmt::format("the baseline {} holds for {} = {}, and is used outside that, at {}", name, key->name,
                           printable(to_text(key->type, measured[key])),
                           row.has(key) ? printable(to_text(key->type, row[key])) : "none"));
  }
  const auto& requests = baseline.requests_per_gpu;
  if (row["requests_per_gpu"] < requests.front() || row["requests_per_gpu"] > requests.back()) {
    notes.warn(
        fmt::format("the baseline {} covers {} to {} requests per GPU, and is extrapolated outside that range",
                    name, requests.front(), requests.back()));
  }
  if (!baseline.keys.has("ep")) {
    notes.warn(fmt::format(
        "the baseline {} has no ep column, so it is taken to be measured at every width, and all get the same step",
        name));
  }
}

/// A swept key that the baseline lacks is subtracted as well as added, which cancels it.
void warn_if_cancelled(const Point& configuration, const Row& first, Notes& notes) {
  constexpr std::array<std::string_view, 15> kHarmless{"ep",
                                                       "requests_per_gpu",
                                                       "steps",
                                                       "seed",
                                                       "sampler",
                                                       "target_se",
                                                       "stride",
                                                       "hbm_gb",
                                                       "reserved_gb",
                                                       "kv_bytes_per_token",
                                                       "compute_efficiency",
                                                       "memory_efficiency",
                                                       "layer_latency_us",
                                                       "overlap",
                                                       "exchange"};
  for (const Field key : all_keys()) {
    if (!configuration.was_given(key) || same_value(configuration.row[key], first[key]) ||
        is_one_of(key->name, kHarmless))
      continue;
    notes.warn(
        fmt::format("the baseline {0} has no {1} column, so it is taken to be measured at every {1}, which cancels "
                    "its effect on "
                    "step_ms; add the column",
                    printable(first.text("baseline")), key->name));
  }
}

}  // namespace

Study::Study(std::vector<Point> resolved, Inputs& inputs)
    : points(std::move(resolved)), leans_on_(points.size(), {-1, -1}) {
  std::unordered_map<std::string, int> known;
  std::unordered_map<std::string, int> first_of;  // each baseline's configurations
  Notes outside;
  for (size_t i = 0; i < points.size(); ++i) {
    const Row& row = points[i].row;
    if (!row.has("baseline")) continue;
    const Baseline& baseline = inputs.baseline(row.text("baseline"));
    const auto [first, count] = bracket(baseline.requests_per_gpu, row["requests_per_gpu"]);
    for (size_t knot = first; knot < first + count; ++knot) {
      const double requests = baseline.requests_per_gpu[knot];
      Point configuration = located("the baseline " + row.text("baseline"),
                                    [&] { return configuration_of(points[i], baseline.keys, requests, inputs); });
      warn_if_outside(row, baseline, configuration.row, outside);
      configuration.row["baseline"] = row["baseline"];
      const auto [entry, fresh] =
          known.try_emplace(point_id(configuration, inputs.documents()), baseline_points.size());
      leans_on_[i][knot - first] = entry->second;
      if (!fresh) continue;
      measured_ms_.push_back(std::isnan(baseline.step_ms[knot])
                                 ? tokens_gained(configuration.row) * 1e3 / baseline.user_tokens_per_s[knot]
                                 : baseline.step_ms[knot]);
      configuration.index = std::ssize(baseline_points);
      const int earliest = first_of.try_emplace(row.text("baseline"), entry->second).first->second;
      baseline_points.push_back(std::move(configuration));
      warn_if_cancelled(baseline_points.back(), baseline_points[earliest].row, outside);
    }
  }
  warnings = outside.all();
  for (const std::string& line : warnings) inputs.notes().add(line);
}

void Study::fill_steps(Notes& notes) {
  std::vector<Knot> rests;
  for (size_t i = 0; i < baseline_points.size(); ++i) {
    Row& row = baseline_points[i].row;
    rests.push_back({row["requests_per_gpu"], measured_ms_[i] - row["moe_ms"]});
    fill_step(row, rests.back().value);
    if (rests.back().value < 0) {
      notes.warn(
          fmt::format("under these keys the routed experts take longer than the whole measured step of {}; check "
                      "the efficiencies",
                      printable(row.text("baseline"))));
    }
  }
  for (size_t i = 0; i < points.size(); ++i) {
    Row& row = points[i].row;
    std::vector<Knot> knots;
    for (const int index : leans_on_[i]) {
      if (index >= 0) knots.push_back(rests[index]);
    }
    const double requests = row["requests_per_gpu"];
    fill_step(
        row, knots.empty() ? row["rest_ms"] + row["rest_ms_per_request"] * requests : interpolate(knots, requests));
  }
}

void Study::price_at_mean_load(Notes& notes) {
  for (auto* list : {&points, &baseline_points}) {
    for (Point& point : *list) {
      const Scenario scenario = outline_scenario(point.row);
      fill_closed_forms(point.row, scenario);
      fill_mean_load(point.row, scenario);
    }
  }
  fill_steps(notes);
}

}  // namespace moecarlo
