#include "io/traffic/traffic.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>
#include <utility>

#include "io/containers/containers.hpp"
#include "io/keys/layer_list.hpp"
#include "io/text/files.hpp"
#include "io/text/words.hpp"
#include "io/traffic/recording.hpp"

namespace moecarlo {
namespace {

/// Takes a size that the file states, and refuses one that contradicts the model.
void take_stated(const Contents& contents, std::initializer_list<std::string_view> names, std::string_view key,
                 int most, int& value) {
  for (const auto& [path, number] : contents.numbers) {
    const bool named = is_one_of(plain_name(std::string_view(path).substr(path.rfind('/') + 1)), names);
    if (!named || !(number >= 1 && number <= most) || number != std::floor(number)) continue;
    // In a table, a column named k holds each pick's rank.
    const bool is_column = std::ranges::any_of(contents.arrays, [&, name = path](const Array& array) {
      return array.name == name && array.rank() > 0 && array.size() > 1;
    });
    if (is_column) continue;
    if (value > 0 && value != number) {
      refuse("it states {} = {}, but {} = {}; use the model that it was recorded on, or set {} = {}", quote(path),
             number, key, value, key, number);
    }
    value = static_cast<int>(number);
  }
}

void check_routable(const Traffic& traffic, const LayerNumbers& numbers) {
  for (int layer = 0; layer < traffic.layers && traffic.top_k > 0; ++layer) {
    const auto counts = traffic.counts_of(layer);
    const double tokens = std::accumulate(counts.begin(), counts.end(), 0.0) / traffic.top_k;
    const auto hottest = std::ranges::max_element(counts);
    if (*hottest > tokens * (1 + 1e-6)) {
      refuse(
          "layer {}, expert {}: {} visits from {:.6g} tokens is more than one from each, which no top-{} router "
          "can give; "
          "check top_k",
          numbers.moe[layer], hottest - counts.begin(), *hottest, tokens, traffic.top_k);
    }
  }
}

}  // namespace

std::vector<int> choose_layers(std::span<const RecordedLayer> recorded, const TrafficHints& hints,
                               LoadedTraffic& loaded) {
  std::vector<int> kept;
  std::vector<int32_t> live;
  std::vector<int32_t> empty;
  for (int i = 0; i < std::ssize(recorded); ++i) {
    (recorded[i].live ? live : empty).push_back(recorded[i].number);
    if (recorded[i].live) kept.push_back(i);
  }
  if (live.empty())
    refuse("every value in it is zero or padding, so it is empty: nothing was recorded; record it again");
  if (!empty.empty()) {
    loaded.notices.push_back(fmt::format("dropped {} with no routing, as dense: {}",
                                         counted(std::ssize(empty), "layer"), format_layer_list(empty)));
  }
  if (hints.layers > 0 && std::ssize(live) > hints.layers) {
    const LayerNumbers model(hints.layers, hints.dense_layers);
    const bool by_number =
        model.total > hints.layers && std::equal(model.moe.begin(), model.moe.end(), live.begin());
    if (by_number && std::ssize(live) == hints.layers + hints.drafter_layers) {
      loaded.notices.push_back(fmt::format("dropped the layers from {} on, which are the drafter's", model.total));
      live.resize(hints.layers);
      kept.resize(hints.layers);
    }
  }
  if ((hints.layers > 0 && std::ssize(live) != hints.layers) || std::ssize(live) > kMaxLayers) {
    refuse("it has {} with routing{}, but {}", counted(std::ssize(live), "layer"),
           empty.empty() ? "" : " (none in " + format_layer_list(empty) + ")",
           hints.layers > 0 ? fmt::format("layers = {}; use the model that it was recorded on", hints.layers)
                            : fmt::format("at most {} are allowed", kMaxLayers));
  }
  std::vector<int32_t> dense;
  for (int32_t number = 0; number <= recorded.back().number; ++number) {
    if (!std::ranges::binary_search(live, number)) dense.push_back(number);
  }
  const bool has_gaps =
      live.back() - live.front() + 1 != std::ssize(live) || (!empty.empty() && empty[0] < live.back());
  if (!hints.dense_layers.empty() && hints.layers > 0 && has_gaps &&
      LayerNumbers(hints.layers, hints.dense_layers).moe != live) {
    refuse("its layers with no routing are {}, but dense_layers = {}", format_layer_list(dense),
           hints.dense_layers);
  }
  loaded.dense_layers = hints.dense_layers.empty() ? format_layer_list(dense) : hints.dense_layers;
  return kept;
}

LoadedTraffic understand_traffic(std::vector<std::pair<std::string, Contents>> files, TrafficHints hints) {
  for (const auto& file : files) {
    located(file.first, [&] {
      take_stated(file.second,
                  {"num_experts", "n_experts", "n_expert", "n_routed_experts", "num_local_experts",
                   "num_logical_experts", "e"},
                  "experts", kMaxExperts, hints.experts);
      take_stated(file.second,
                  {"top_k", "topk", "k", "n_expert_used", "num_experts_per_tok", "num_experts_per_token",
                   "experts_per_token"},
                  "top_k", kMaxTopK, hints.top_k);
    });
  }
  Recording recording;
  LoadedTraffic loaded;
  for (auto& file : files) {
    const auto has_rows = [](const Array& array) {
      return array.rank() > 1 || array.headerless || split_label(array.name);
    };
    if (files.size() > 1 && file.second.arrays.size() < 3 && std::ranges::none_of(file.second.arrays, has_rows))
      continue;
    for (const std::string& notice : file.second.notices) {
      if (std::ranges::count(loaded.notices, notice) == 0) loaded.notices.push_back(notice);
    }
    const std::string source =
        located(file.first, [&] { return interpret(std::exchange(file.second, {}), hints, recording); });
    if (loaded.source.empty())
      loaded.source = files.size() > 1 ? source + ", and so on in the other files" : source;
  }
  if (recording.requests.empty() && recording.counts.empty())
    refuse("it holds no expert counts and no token trace");
  if (!recording.requests.empty() && !recording.counts.empty())
    refuse("it holds both counts and traces; name one file");
  const auto lacks_layers = [](const Picks& picks) {
    return picks.ids.shape[1] == 1 && picks.layer_numbers.empty();
  };
  if (files.size() > 1 && hints.layers != 1 && recording.requests.size() > 1 &&
      std::ranges::all_of(recording.requests, lacks_layers)) {
    refuse(
        "each of its files holds one layer's picks, and files' names are not read; if they are layers, save them "
        "in "
        "one .npz as layer_0, layer_1 and so on, and if they are requests, give layers = 1");
  }
  Traffic traffic = recording.requests.empty() ? recording.counts.finish(hints, loaded)
                                               : finish_trace(std::move(recording.requests), hints, loaded);
  check_routable(traffic, LayerNumbers(traffic.layers, loaded.dense_layers));
  loaded.traffic = std::make_shared<const Traffic>(std::move(traffic));
  return loaded;
}

LoadedTraffic load_traffic(const fs::path& path, const TrafficHints& hints) {
  std::vector<std::pair<std::string, Contents>> files;
  std::vector<std::string> skipped;
  if (std::error_code ignored; !fs::is_directory(path, ignored)) {
    files.emplace_back("", read_container(path));
  } else {
    for (const fs::path& file : files_in(path)) {
      // TensorRT-LLM's _raw files repeat its counts token by token.
      if (file.stem().string().ends_with("_raw") ||
          is_one_of(plain_name(file.extension().string()),
                    {".md", ".log", ".png", ".py", ".sh", ".yaml", ".toml"}) ||
          plain_name(file.stem().string()) == "readme") {
        skipped.push_back(printable(file.filename().string()));
      } else {
        files.emplace_back(printable(file.filename().string()), read_container(file));
      }
    }
  }
  LoadedTraffic loaded = located(path.string(), [&] { return understand_traffic(std::move(files), hints); });
  if (!skipped.empty())
    loaded.notices.push_back("passed over " + shorten(fmt::format("{}", fmt::join(skipped, ", "))));
  return loaded;
}

}  // namespace moecarlo
