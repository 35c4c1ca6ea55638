#include <numeric>

#include "analysis/statistics/traffic.hpp"
#include "cli/command.hpp"
#include "io/presets/presets.hpp"
#include "io/text/files.hpp"
#include "io/text/words.hpp"
#include "sweep/resolve/resolve.hpp"

namespace moecarlo {
namespace {

/// Facts about the whole file: lines above the table, and constant columns in CSV and JSON.
class Facts {
 public:
  Facts(Session& session, size_t rows) : sheet(rows), for_people_(session.arguments.format == Format::kTable) {}

  void add(const std::string& name, Type type, double value) {
    sheet.add_constant(name, type, value);
    if (!for_people_ || std::isnan(value)) return;
    emit(fmt::format(
        "{:<21}{}\n", name,
        type == Type::kReal && value < 1000 ? fmt::format("{:.3f}", value) : printable(to_text(type, value))));
  }
  void add(Field key, double value) { add(std::string(key->name), key->type, value); }
  void add_text(const std::string& name, std::string_view text) { add(name, Type::kText, intern(text)); }
  void show_rows(Session& session) const {
    if (for_people_) emit("\n");
    session.show(sheet);
  }

  Sheet sheet;

 private:
  bool for_people_;
};

/// The key that would take the file.
Field kind_of(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored))
    return fs::exists(fs::path(path) / "config.json", ignored) ? Field("model") : Field("traffic");
  if (!fs::exists(path, ignored) && find_preset("model", path) != nullptr) return "model";
  const Buffer start = read_bytes(path, size_t{1} << 20U, true);
  if (start.view().starts_with("PK") || start.view().starts_with("\x89HDF")) return "traffic";
  std::string text(start.view());
  std::erase(text, '\0');  // UTF-16
  text = plain_name(text);
  const auto has = [&](std::string_view word) { return text.find(word) != std::string::npos; };
  if (placement_format_of(text) != nullptr && !has("physical_count") && !has("logical_count"))
    return "placement_file";
  const bool is_config = (has("\"hidden_size\"") || has("\"dim\"")) && !has("count") && text.size() < 200'000;
  return is_config || has("\nexperts_=") || text.starts_with("experts_=") || path.ends_with(".toml")
             ? Field("model")
             : Field("traffic");
}

void inspect_model(Session& session, Point point) {
  resolve_shape(point, session.inputs);
  Row& row = point.row;
  Facts facts(session, 1);
  facts.add_text("kind", "model");
  for (const Field key : all_keys()) {
    if (!key->of_model) continue;
    row.fill(key, session.inputs.model(row.text("model")).row[key]);
    facts.add(key, row[key]);
  }
  for (const Field key : std::initializer_list<Field>{"layers", "experts", "top_k", "hidden", "expert_width",
                                                      "weight_format", "kv_bytes_per_token"}) {
    if (!row.has(key))
      session.notes.warn(fmt::format("the file does not show {}; give {}", key->name, flag_of(key)));
  }
  if (session.arguments.format != Format::kTable) session.show(facts.sheet);
}

void inspect_placement(Session& session, Point point) {
  resolve_shape(point, session.inputs);
  const Row& row = point.row;
  const PlacementFile& file = session.inputs.placement_file(row.text("placement_file"));
  const auto placements = session.inputs.placements(row);
  const LayerNumbers numbers(row.whole("layers"), row.text("dense_layers"));
  Facts facts(session, placements->size());
  facts.add_text("kind", "placement");
  facts.add("engine", intern(file.format->name));
  for (const Field key : {Field("layers"), Field("dense_layers"), Field("experts")}) facts.add(key, row[key]);
  facts.add("slots", file.slots());
  facts.add("redundant_slots", file.slots() - row["experts"]);
  facts.add("ep", file.gpus > 0 ? file.gpus : kUnknown);
  facts.sheet.add("layer", Type::kInteger, [&](size_t layer) { return numbers.moe[layer]; });
  facts.sheet.add("most_copies", Type::kInteger, [&](size_t layer) {
    std::vector<int> copies(row.whole("experts"));
    for (const int32_t expert : (*placements)[layer]) ++copies[expert];
    return std::ranges::max(copies);
  });
  facts.sheet.show({"layer", "most_copies"});
  facts.show_rows(session);
}

void inspect_traffic(Session& session, Point point) {
  resolve_shape(point, session.inputs);
  const LoadedTraffic loaded = session.inputs.traffic(point.row, "traffic");
  const Traffic& traffic = *loaded.traffic;
  const bool is_trace = traffic.trace.tokens > 0;
  std::vector<LayerSkew> skews(traffic.layers);
  for (int layer = 0; layer < traffic.layers; ++layer) skews[layer] = measure_skew(traffic, layer);
  const auto mean = [&](double LayerSkew::*member) {
    return std::accumulate(skews.begin(), skews.end(), 0.0,
                           [&](double sum, const LayerSkew& one) { return sum + one.*member; }) /
           traffic.layers;
  };
  if (traffic.top_k == 0)
    session.notes.warn("counts do not show top_k, which the skew depends on a little; give --top-k or --model");

  Facts facts(session, skews.size());
  facts.add_text("kind", is_trace ? "trace" : "counts");
  facts.add_text("read", loaded.source);
  facts.add_text("dropped", std::accumulate(loaded.notices.begin(), loaded.notices.end(), std::string(),
                                            [](const std::string& all, const std::string& one) {
                                              return one.starts_with("dropped ")
                                                         ? all + (all.empty() ? "" : "; ") + one.substr(8)
                                                         : all;
                                            }));
  facts.add("layers", traffic.layers);
  facts.add("dense_layers", intern(loaded.dense_layers));
  facts.add("experts", traffic.experts);
  facts.add("top_k", traffic.top_k > 0 ? traffic.top_k : kUnknown);
  facts.add("tokens", Type::kInteger, std::round(mean(&LayerSkew::tokens)));
  facts.add("requests", Type::kInteger, is_trace ? static_cast<double>(loaded.requests) : kUnknown);
  facts.add("steps", traffic.series.empty() ? kUnknown : static_cast<double>(traffic.series_steps()));
  facts.add("skew", mean(&LayerSkew::skew));
  facts.add(
      "request_correlation",
      is_trace ? estimate_request_correlation(traffic, std::fmax(1.0, point.row["tokens_per_request"])) : kUnknown);

  const LayerNumbers numbers(traffic.layers, loaded.dense_layers);
  facts.sheet.add("layer", Type::kInteger, [&](size_t layer) { return numbers.moe[layer]; });
  facts.sheet.add("layer_skew", Type::kReal, [&](size_t layer) { return skews[layer].skew; });
  facts.sheet.add("hottest_over_mean", Type::kReal, [&](size_t layer) { return skews[layer].hottest_over_mean; });
  facts.sheet.add("hottest_popularity", Type::kReal, [&](size_t layer) { return skews[layer].hottest_popularity; });
  facts.sheet.add("unused_experts", Type::kInteger, [&](size_t layer) { return skews[layer].unused_experts; });
  facts.sheet.show({"layer", "layer_skew", "hottest_over_mean", "hottest_popularity", "unused_experts"});
  facts.show_rows(session);
}

}  // namespace

int inspect_command(Session& session) {
  const Settings& settings = session.arguments.keys;
  if (settings.count() > 1) refuse("inspect reads the file one way, so no key may be a list");
  const Field kind = kind_of(session.arguments.file());
  settings.for_each([&](Row keys) {
    keys.set_text(kind, session.arguments.file());
    (kind == "model"     ? inspect_model
     : kind == "traffic" ? inspect_traffic
                         : inspect_placement)(session, given_point(keys));
  });
  return 0;
}

}  // namespace moecarlo
