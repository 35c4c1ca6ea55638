#include "io/traffic/layers.hpp"

#include <numeric>

#include "io/config/keys/layer_list.hpp"
#include "io/config/limits.hpp"
#include "io/formats/text/words.hpp"
#include "sim/error.hpp"
#include "sim/stream.hpp"

namespace moecarlo {
namespace {

/// DeepSeek-V4's first three layers route by hash, which engines do not record.
constexpr int kMostHashLayers = 3;

/// Matches layers to the model's by number, allowing for hash layers before them and a drafter's after.
std::optional<ChosenLayers> match_by_number(std::span<const int32_t> live, bool starts_empty,
                                            const TrafficHints& hints, LoadedTraffic& loaded) {
  const LayerNumbers model(hints.layers, hints.dense_layers);
  const auto own = live.first(std::ranges::lower_bound(live, model.total) - live.begin());
  const int unrecorded = hints.layers - static_cast<int>(own.size());
  const bool may_hash = !hints.dense_layers.empty() && model.moe.front() == 0 && !own.empty();
  if (unrecorded < 0 || unrecorded > (may_hash ? kMostHashLayers : 0) ||
      !std::ranges::equal(own, std::span(model.moe).subspan(unrecorded)) ||
      live.back() >= model.total + hints.drafter_layers)
    return std::nullopt;
  // Layers that are numbered from 1 look the same as one hash layer and one of the drafter's.
  if (unrecorded == 1 && std::ssize(live) == hints.layers && !starts_empty) return std::nullopt;
  if (own.size() < live.size()) {
    loaded.notices.push_back(
        fmt::format("dropped the drafter's layers: {}", format_layer_list(live.subspan(own.size()))));
  }
  if (unrecorded > 0) {
    loaded.warnings.push_back(
        {Note::Kind::kWarning, "layers_not_recorded",
         fmt::format("layer {} was not recorded, as happens to layers that route by hash, and is taken as uniform; "
                     "if it is dense, correct layers and dense_layers",
                     format_layer_list(std::span(model.moe).first(unrecorded)))});
  }
  return ChosenLayers{{own.begin(), own.end()}, unrecorded};
}

/// Each token picks at random, from a fixed stream.
void add_uniform_picks(Traffic& traffic, int count) {
  Trace& trace = traffic.trace;
  const size_t token_bytes = static_cast<size_t>(traffic.layers) * traffic.top_k * trace.id_bytes;
  auto bytes = std::make_shared<std::vector<uint8_t>>();
  std::vector<uint16_t> experts(traffic.experts);
  std::iota(experts.begin(), experts.end(), 0);
  Stream stream(StreamKey::of(0, Purpose::kReplay));
  for (int64_t token = 0; token < trace.tokens; ++token) {
    for (int at = 0; at < count * traffic.top_k; ++at) {
      const int pick = at % traffic.top_k;
      std::swap(experts[pick], experts[pick + stream.below(traffic.experts - pick)]);
      const auto id = std::bit_cast<std::array<uint8_t, 2>>(experts[pick]);
      if (trace.id_bytes == 1) bytes->push_back(static_cast<uint8_t>(experts[pick]));
      if (trace.id_bytes == 2) bytes->insert(bytes->end(), id.begin(), id.end());
    }
    const uint8_t* recorded = trace.ids.get() + token * token_bytes;
    bytes->insert(bytes->end(), recorded, recorded + token_bytes);
  }
  trace.ids = std::shared_ptr<const uint8_t>(bytes, bytes->data());
}

/// Each step's visits are spread evenly.
void add_uniform_steps(Traffic& traffic, int count) {
  std::vector<int32_t> series;
  const auto cells = std::ssize(traffic.counts);
  for (auto step = traffic.series.begin(); step != traffic.series.end(); step += cells) {
    const int64_t visits = std::accumulate(step, step + traffic.experts, int64_t{0});
    for (int cell = 0; cell < count * traffic.experts; ++cell)
      series.push_back(static_cast<int32_t>((visits + cell % traffic.experts) / traffic.experts));
    series.insert(series.end(), step, step + cells);
  }
  traffic.series = std::move(series);
}

}  // namespace

ChosenLayers choose_layers(std::span<const RecordedLayer> recorded, const TrafficHints& hints,
                           LoadedTraffic& loaded) {
  std::vector<int32_t> live;
  std::vector<int32_t> empty;
  for (const RecordedLayer& layer : recorded) (layer.live ? live : empty).push_back(layer.number);
  if (live.empty())
    refuse("every value in it is zero or padding, so it is empty: nothing was recorded; record it again");
  const auto matched =
      hints.layers > 0 ? match_by_number(live, !recorded.front().live, hints, loaded) : std::nullopt;
  ChosenLayers chosen = matched.value_or(ChosenLayers{live, 0});
  if (chosen.unrecorded > 0) std::erase_if(empty, [&](int32_t number) { return number < chosen.unrecorded; });
  if (!empty.empty()) {
    loaded.notices.push_back(fmt::format("dropped {} with no routing, as dense: {}",
                                         counted(std::ssize(empty), "layer"), format_layer_list(empty)));
  }
  if ((hints.layers > 0 && !matched && std::ssize(live) != hints.layers) || std::ssize(live) > kMaxLayers) {
    refuse("it has {} with routing{}, but {}", counted(std::ssize(live), "layer"),
           empty.empty() ? "" : " (none in " + format_layer_list(empty) + ")",
           hints.layers > 0
               ? fmt::format("layers = {}; use the model that it was recorded on, or if it covers only some "
                             "layers, set layers = {} and dense_layers",
                             hints.layers, live.size())
               : fmt::format(
                     "at most {} are allowed; if its rows are not layers, say what they are with traffic_layout",
                     kMaxLayers));
  }
  std::vector<int32_t> dense;
  for (int32_t number = 0; number <= recorded.back().number; ++number) {
    if (!std::ranges::binary_search(live, number)) dense.push_back(number);
  }
  const bool has_gaps =
      live.back() - live.front() + 1 != std::ssize(live) || (!empty.empty() && empty[0] < live.back());
  if (!matched && !hints.dense_layers.empty() && hints.layers > 0 && has_gaps) {
    refuse("its layers with no routing are {}, but dense_layers = {}", format_layer_list(dense),
           hints.dense_layers);
  }
  loaded.dense_layers = hints.dense_layers.empty() ? format_layer_list(dense) : hints.dense_layers;
  return chosen;
}

void add_uniform_layers(Traffic& traffic, int count) {
  if (count == 0) return;
  if (traffic.trace.tokens > 0) add_uniform_picks(traffic, count);
  add_uniform_steps(traffic, count);
  const auto first = traffic.counts_of(0);
  const double even = std::accumulate(first.begin(), first.end(), 0.0) / traffic.experts;
  traffic.counts.insert(traffic.counts.begin(), static_cast<size_t>(count) * traffic.experts, even);
  traffic.layers += count;
}

}  // namespace moecarlo
