#include "sweep/resolve/resolve.hpp"

#include <numeric>

#include "io/presets/presets.hpp"
#include "io/text/files.hpp"
#include "io/text/words.hpp"
#include "sweep/resolve/limits.hpp"
#include "sweep/resolve/spec.hpp"

namespace moecarlo {
namespace {

/// The constant defaults.
const Row& initial_values() {
  static const Row values = [] {
    Row row;
    for (const Field key : all_keys()) {
      if (!key->initial.empty()) row[key] = parse_value(key, key->initial);
    }
    return row;
  }();
  return values;
}

void fill_from(Row& row, const Row& source, Role role) {
  for (const Field key : fields_of(role)) row.fill(key, source[key]);
}

void spell_as_preset(Row& row, Field key) {
  if (const Preset* preset = find_preset(key->name, row.text(key))) row.set_text(key, preset->name);
}

void require(const Row& row, Field key, std::string_view otherwise) {
  if (!row.has(key)) refuse("{} is needed: give {}{}", key->name, flag_of(key), otherwise);
}

void resolve_batch(Row& row) {
  if (!row.has("tokens_per_gpu")) require(row, "requests_per_gpu", " or --tokens-per-gpu");
  if (row.text("phase") == "prefill" && row.has("tokens_per_gpu") && !row.has("tokens_per_request")) {
    row.fill("requests_per_gpu", 1);
    row["tokens_per_request"] = std::max(1.0, row["tokens_per_gpu"] / row["requests_per_gpu"]);
  }
  row.fill("tokens_per_request", 1);
  const double size = row["tokens_per_request"];
  row.fill("tokens_per_gpu", std::round(row["requests_per_gpu"] * size));
  row.fill("requests_per_gpu", std::max(1.0, std::round(row["tokens_per_gpu"] / size)));
  const double tokens = row["tokens_per_gpu"];
  const double requests = row["requests_per_gpu"];
  if (tokens < std::floor(size))
    refuse("tokens_per_gpu = {} is less than one request of tokens_per_request = {}", tokens, size);
  if (std::round(requests * size) != tokens && std::round(tokens / size) != requests) {
    refuse(
        "tokens_per_gpu = {} disagrees with requests_per_gpu = {} x tokens_per_request = {}; give one of the first "
        "two",
        tokens, requests, size);
  }
}

/// A series is replayed as it was recorded, so it sets the batch and bounds the steps.
void adopt_series(Row& row, const Traffic& traffic, Notes& notes) {
  if (traffic.series.empty()) {
    refuse(
        "routing = replay needs a token trace or counts by step, and {} holds only totals; use routing = measured",
        quote(row.text("traffic")));
  }
  const int64_t visits = std::accumulate(traffic.series.begin(), traffic.series.end(), int64_t{0});
  const double tokens =
      static_cast<double>(visits) / static_cast<double>(traffic.series_steps()) / traffic.layers / traffic.top_k;
  row.fill("tokens_per_request", 1);
  const double per_gpu = std::max(std::floor(row["tokens_per_request"]), std::round(tokens / row["ep"]));
  const double asked = row.has("tokens_per_gpu") ? row["tokens_per_gpu"]
                                                 : std::round(row["requests_per_gpu"] * row["tokens_per_request"]);
  if (asked != per_gpu) {
    if (!std::isnan(asked)) {
      notes.warn(
          fmt::format("a count series is replayed as recorded, so its own {:.0f} tokens a step set the batch; "
                      "routing = measured samples any batch",
                      tokens));
    }
    row["tokens_per_gpu"] = per_gpu;
    row.clear("requests_per_gpu");
  }
  row.fill("stride", 1);
  const double steps = std::ceil((static_cast<double>(traffic.series_steps()) - row["window"]) / row["stride"]);
  if (steps < 1)
    refuse("window = {} leaves none of the series' {} steps to score", row["window"], traffic.series_steps());
  if (row["steps"] > steps) notes.note(fmt::format("the series has only {} steps to score", steps));
  row["steps"] = std::fmin(row["steps"], steps);
}

void resolve_traffic(Row& row, Inputs& inputs) {
  if (row.has("plan_traffic")) inputs.traffic(row, "plan_traffic");
  const RoutingModel& routing = find_named(routing_models(), row.text("routing"));
  if (!routing.needs_traffic()) return resolve_batch(row);
  if (!row.has("traffic")) refuse("routing = {} needs traffic: give --traffic", routing.name);
  const auto traffic = inputs.traffic(row, "traffic").traffic;
  const bool has_tokens = traffic->trace.tokens > 0;
  if (routing.source == Source::kReplay && !has_tokens) adopt_series(row, *traffic, inputs.notes());
  resolve_batch(row);
  if (has_tokens && row.text("phase") == "decode" && !row.has("request_correlation")) {
    row["request_correlation"] = inputs.request_correlation(*traffic, row["tokens_per_request"]);
  }
  if (routing.source != Source::kReplay) return;
  const int longest = static_cast<int>(std::ceil(row["tokens_per_gpu"] / row["requests_per_gpu"]));
  if (has_tokens && Runs(traffic->trace, longest).count() == 0) {
    refuse("routing = replay needs a request of at least {} tokens, and {} has none; lower tokens_per_request",
           longest, quote(row.text("traffic")));
  }
  if (!has_tokens && find_named(dispatch_rules(), row.text("dispatch")).by_origin()) {
    refuse("dispatch = {} needs tokens, and a count series has none; use routing = measured", row.text("dispatch"));
  }
}

/// A placement file decides the number of slots.
void adopt_placement_file(Point& point, Inputs& inputs) {
  Row& row = point.row;
  const PlacementFile& file = inputs.placement_file(row.text("placement_file"));
  inputs.placements(row);
  const int gpus = row.whole("ep");
  if (file.slots() % gpus != 0 || (file.gpus > 0 && file.gpus != gpus)) {
    refuse("{}: layer {} has {} slots{}, which does not suit ep = {}", file.path, file.rows.begin()->first,
           file.slots(), file.gpus > 0 ? " on " + counted(file.gpus, "device") : "", gpus);
  }
  if (!point.was_given("redundant_slots") && !point.was_given("redundant_slots_per_gpu")) {
    row["redundant_slots"] = file.slots() - row["experts"];
  }
  if (slots_of(row, "experts") != file.slots()) {
    refuse(
        "{}: layer {} has {} slots, but the keys ask for {}; leave out the redundancy keys, or set redundant_slots "
        "= {}",
        file.path, file.rows.begin()->first, file.slots(), slots_of(row, "experts"), file.slots() - row["experts"]);
  }
}

void resolve_drafter(Row& row) {
  const bool has_one = row["drafter_layers"] > 0 || (!row.has("drafter_layers") && row.has("drafter_experts"));
  row.fill("drafter", has_one && row["tokens_per_request"] > 1 ? 1 : 0);
  if (row.text("phase") == "prefill") row["drafter"] = 0;
  if (!row.flag("drafter")) return;
  if (!has_one)
    refuse("drafter = true, but the model has none; give drafter_layers, drafter_experts and drafter_top_k");
  row.fill("drafter_layers", 1);
  row.fill("drafter_experts", row["experts"]);
  row.fill("drafter_top_k", row["top_k"]);
}

/// Enough to span 20 time scales. Of the next few strides it takes one whose scored steps fall evenly between
/// rebalances, since a step's balance depends on the age of its plan.
int64_t default_stride(const Scenario& scenario, int64_t steps) {
  const int64_t least = std::max<int64_t>(1, divide_up(20 * scenario.time_scale(), steps));
  if (least == 1 || !scenario.rebalances(scenario.stages.front())) return least;
  std::pair<double, int64_t> best(INFINITY, least);
  for (int64_t stride = least; stride < least + 64 && best.first > 0.01; ++stride) {
    best = std::min(best, std::pair(age_bias(stride, scenario.interval, steps), stride));
  }
  return best.second;
}

std::string hash_keys(const Row& row, Role role, std::string text,
                      const std::function<std::string(Field)>& file_id) {
  for (const Field key : fields_of(role)) {
    // A key at its constant default is left out, so that adding keys changes no id.
    if (!row.has(key) || row[key] == initial_values()[key] || key == "model" || key == "hardware" ||
        key == "engine")
      continue;
    text.append(key->name)
        .append("=")
        .append(names_file(key->type) ? file_id(key) : to_text(key->type, row[key]))
        .append("\n");
  }
  return digest(text);
}

void resolve_roof(Row& row, const KeyFile& hardware, Notes& notes) {
  if (row.has("peak_tflops") || !row.has("weight_format")) return;
  const int wanted = find_named(kWeightFormats, row.text("weight_format")).roof;
  int roof = wanted;
  while (roof >= 0 && std::isnan(hardware.roof_tflops[roof])) --roof;
  if (roof < 0) {
    refuse("{} has no {}_tflops, which {} weights need; add it, or give peak_tflops", quote(row.text("hardware")),
           kRoofs[wanted], row.text("weight_format"));
  }
  row["peak_tflops"] = hardware.roof_tflops[roof];
  if (roof != wanted) {
    notes.warn(fmt::format("{} has no {} roof, so {} weights are priced on its {} roof of {} TFLOP/s",
                           printable(row.text("hardware")), kRoofs[wanted], row.text("weight_format"), kRoofs[roof],
                           row["peak_tflops"]));
  }
}

}  // namespace

Row parse_keys(std::string_view words) {
  Row keys;
  for (const std::string_view word : split(trim(words), ' ')) {
    const Field key = require_key(word.substr(0, word.find('=')));
    keys[key] = parse_value(key, word.substr(word.find('=') + 1));
  }
  return keys;
}

Point given_point(const Row& keys) {
  Point point{keys, {}, "", 0};
  for (const Field key : all_keys()) point.given[key.index] = keys.has(key);
  return point;
}

Row given_keys(const Point& point) {
  Row keys;
  for (const Field key : all_keys()) {
    if (point.was_given(key)) keys[key] = point.row[key];
  }
  return keys;
}

void resolve_shape(Point& point, Inputs& inputs) {
  Row& row = point.row;
  if (row.has("model")) {
    spell_as_preset(row, "model");
    const Row& model = inputs.model(row.text("model")).row;
    if (row.has("groups")) row.fill("groups_kept", std::fmin(row["groups"], model["groups_kept"]));
    // A multi-token-prediction layer has the main model's experts, whatever those are set to.
    if (model["drafter_experts"] == model["experts"] && model["drafter_top_k"] == model["top_k"]) {
      row.fill("drafter_experts", row["experts"]);
      row.fill("drafter_top_k", row["top_k"]);
    }
    fill_from(row, model, Role::kSampling);
  }
  for (const Field key : {Field("traffic"), Field("plan_traffic")}) {
    if (!row.has(key) || (row.has("experts") && row.has("top_k") && row.has("layers") && row.has("dense_layers")))
      continue;
    const LoadedTraffic loaded = inputs.traffic(row, key);
    row.fill("experts", loaded.traffic->experts);
    row.fill("layers", loaded.traffic->layers);
    row.fill("dense_layers", intern(loaded.dense_layers));
    if (loaded.traffic->top_k > 0) row.fill("top_k", loaded.traffic->top_k);
  }
  if (row.has("placement_file") && !(row.has("layers") && row.has("experts"))) {
    const PlacementFile& file = inputs.placement_file(row.text("placement_file"));
    const auto dense = file.format->has_dense_rows ? std::ssize(parse_layer_list(row.text("dense_layers"))) : 0;
    row.fill("experts", file.experts());
    row.fill("layers", static_cast<double>(std::clamp<int64_t>(std::ssize(file.rows) - dense, 1, kMaxLayers)));
    std::vector<int32_t> absent;
    for (int layer = 0; layer < file.rows.rbegin()->first; ++layer) {
      if (!file.rows.contains(layer)) absent.push_back(layer);
    }
    if (file.format->counts_dense_layers) row.fill("dense_layers", intern(format_layer_list(absent)));
  }
}

void resolve_sampling(Point& point, Inputs& inputs, bool read_files) {
  Row& row = point.row;
  resolve_shape(point, inputs);
  require(row, "experts", ", or --model, or --traffic");
  require(row, "top_k", row.has("traffic") ? " or --model, since counts do not show it" : " or --model");
  require(row, "ep", ", the number of GPUs in the group");
  if (row.has("model") && !row.has("layers")) {
    inputs.notes().warn(
        fmt::format("{} gives no layers, so one is sampled; set layers", printable(row.text("model"))));
  }
  fill_from(row, initial_values(), Role::kSampling);
  row.fill("layers", 1);
  row.fill("dense_layers", intern("none"));
  row.fill("groups", 1);
  row.fill("groups_kept", row["groups"]);
  row.fill("prefill_layers", row["layers"]);
  row.fill("prefill_tail_tokens", 0);
  if (!point.was_given("prefill_layers")) row["prefill_layers"] = std::min(row["prefill_layers"], row["layers"]);
  row.fill("routing", intern(row.has("traffic") ? "measured" : "uniform"));
  row.fill("placement", intern(row.has("placement_file") ? "file" : "eplb"));
  row.fill("dispatch", intern(row.has("engine") ? find_named(kEngines, row.text("engine")).dispatch : "random"));
  check_router(row);

  if (read_files) resolve_traffic(row, inputs);
  resolve_batch(row);
  row.fill("request_correlation", 0);
  resolve_drafter(row);
  if (row.text("placement") == "file") require(row, "placement_file", ", since placement = file");
  if (row.text("placement") == "file" && read_files) adopt_placement_file(point, inputs);
  const double span_steps = row.has("steps") ? row["steps"] : 1000;
  row.fill("steps", row.has("target_se") ? 1e6 : 1000);
  check_limits(row);
  if (!row.has("stride")) {
    row["stride"] = 1;
    const double steps = row.has("target_se") ? std::min(span_steps, 1000.0) : span_steps;
    if (row["drift"] > 0 || row["interval"] > 0) {
      row["stride"] = static_cast<double>(default_stride(outline_scenario(row), static_cast<int64_t>(steps)));
    }
  }
  if (row["steps"] * row["stride"] > 1e15)
    refuse("steps x stride = {:g}; at most 1e15 is allowed", row["steps"] * row["stride"]);
  point.samples_id = hash_keys(row, Role::kSampling, fmt::format("sampler {}\n", kSamplerVersion),
                               [&](Field key) { return inputs.digest(key, row.text(key)); });
}

void resolve_time(Point& point, Inputs& inputs) {
  Row& row = point.row;
  for (const Field key : fields_of(Role::kTime)) {
    if (!point.was_given(key)) row.clear(key);
  }
  if (plain_name(row.text("baseline")) == "none") row.clear("baseline");
  if (row.has("baseline")) {
    if (row.has("rest_ms") || row.has("rest_ms_per_request")) {
      refuse("baseline and rest_ms both give the time outside routed experts; give one of them");
    }
    spell_as_preset(row, "baseline");
    const Row& measured = inputs.baseline(row.text("baseline")).keys;
    if (measured.has("phase") && measured["phase"] != row["phase"]) {
      refuse("the baseline {} was measured in {}, but phase = {}; give rest_ms instead",
             quote(row.text("baseline")), measured.text("phase"), row.text("phase"));
    }
    row.fill("context", measured["context"]);
    row.fill("draft_acceptance", measured["draft_acceptance"]);
  }
  fill_from(row, initial_values(), Role::kTime);
  if (row.has("model")) fill_from(row, inputs.model(row.text("model")).row, Role::kTime);
  spell_as_preset(row, "hardware");
  const KeyFile& hardware = inputs.hardware(row.text("hardware"));
  fill_from(row, hardware.row, Role::kTime);
  resolve_roof(row, hardware, inputs.notes());
  if (!row.has("hbm_tb_per_s"))
    refuse("{} has no hbm_tb_per_s; add it, or give --hbm-tb-per-s", quote(row.text("hardware")));
  row.fill("reserved_gb", row["hbm_gb"] * 15 / 100);
  row.fill("visit_bytes", 3 * row["hidden"]);
  row.fill("context", 0);
  if (row.has("rest_ms") || row.has("rest_ms_per_request")) {
    row.fill("rest_ms", 0);
    row.fill("rest_ms_per_request", 0);
  }
}

Point resolve(const Row& keys, Inputs& inputs) {
  Point point = given_point(keys);
  resolve_sampling(point, inputs);
  resolve_time(point, inputs);
  return point;
}

std::vector<Point> expand(const Sweep& sweep, Inputs& inputs) {
  std::vector<Point> points;
  points.reserve(std::accumulate(sweep.begin(), sweep.end(), size_t{0}, [](size_t sum, const Case& one) {
    return sum + static_cast<size_t>(one.settings.count());
  }));
  for (const Case& one : sweep) {
    located(one.place, [&] {
      one.settings.for_each([&](const Row& keys) {
        points.push_back(resolve(keys, inputs));
        points.back().index = std::ssize(points) - 1;
      });
    });
  }
  return points;
}

std::string point_id(const Point& point, const Documents& documents) {
  return hash_keys(point.row, Role::kTime, point.samples_id, [&](Field key) {
    const auto found = documents.digests.find(point.row.text(key));
    return found != documents.digests.end() ? found->second : point.row.text(key);
  });
}

}  // namespace moecarlo
