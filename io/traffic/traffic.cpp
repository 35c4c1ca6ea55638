#include "io/traffic/traffic.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>
#include <utility>

#include "io/config/keys/layer_list.hpp"
#include "io/formats/containers/containers.hpp"
#include "io/formats/text/files.hpp"
#include "io/formats/text/words.hpp"
#include "io/traffic/folders.hpp"
#include "io/traffic/layers.hpp"
#include "io/traffic/pollution.hpp"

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

/// TensorRT-LLM's meta_info.json gives its slots as num_experts, and its counts are of slots too.
void take_stated_shape(const Contents& contents, TrafficHints& hints, LoadedTraffic& loaded) {
  const auto slots = contents.numbers.find("num_experts");
  const bool is_trtllm = contents.arrays.empty() && slots != contents.numbers.end() &&
                         contents.numbers.contains("num_experts_per_token");
  if (is_trtllm && hints.placement.empty()) {
    if (hints.experts > 0 && slots->second > hints.experts) {
      refuse(
          "it counts {} slots for {} experts, so TensorRT-LLM's balancer was on; give that placement with "
          "traffic_placement",
          slots->second, hints.experts);
    }
    loaded.notices.emplace_back(
        "if TensorRT-LLM's balancer was on, these are counts of slots, and need traffic_placement");
  }
  if (!is_trtllm || hints.placement.empty()) {
    take_stated(contents,
                {"num_experts", "n_experts", "n_expert", "n_routed_experts", "num_local_experts",
                 "num_logical_experts", "e"},
                "experts", kMaxExperts, hints.experts);
  }
  take_stated(
      contents,
      {"top_k", "topk", "k", "n_expert_used", "num_experts_per_tok", "num_experts_per_token", "experts_per_token"},
      "top_k", kMaxTopK, hints.top_k);
}

void check_routable(const Traffic& traffic, const LoadedTraffic& loaded) {
  constexpr double kRounding = 1e-6;
  const LayerNumbers numbers(traffic.layers, loaded.dense_layers);
  for (int layer = 0; layer < traffic.layers && traffic.top_k > 0; ++layer) {
    const auto counts = traffic.counts_of(layer);
    const double tokens = std::accumulate(counts.begin(), counts.end(), 0.0) / traffic.top_k;
    const auto hottest = std::ranges::max_element(counts);
    if (*hottest <= tokens * (1 + kRounding)) continue;
    std::string cause =
        hottest == counts.begin() ? "check top_k, and that padding was not counted as expert 0" : "check top_k";
    for (const Note& warning : loaded.warnings) {
      if (is_one_of(warning.code, {"one_rank", "padding_as_expert_0", "shared_expert"})) cause = warning.text;
    }
    refuse(
        "layer {}, expert {}: {} visits from {:.6g} tokens is more than one from each, which no top-{} router can "
        "give; {}",
        numbers.moe[layer], hottest - counts.begin(), *hottest, tokens, traffic.top_k, cause);
  }
}

}  // namespace

LoadedTraffic understand_traffic(std::vector<std::pair<std::string, Contents>> files, TrafficHints hints) {
  LoadedTraffic loaded;
  for (const auto& file : files) located(file.first, [&] { take_stated_shape(file.second, hints, loaded); });
  Recording recording = collect_files(std::move(files), hints, loaded);
  if (recording.requests.empty() && recording.counts.empty())
    refuse("it holds no expert counts and no token trace");
  if (!recording.requests.empty() && !recording.counts.empty())
    refuse("it holds both counts and traces; name one file");
  if (!recording.requests.empty() && !hints.placement.empty())
    refuse("it is a trace, and traffic_placement applies only to counts; leave that out");
  loaded.notices.insert(loaded.notices.end(), recording.notices.begin(), recording.notices.end());
  if (recording.prompt_rows > 0)
    loaded.notices.push_back(
        fmt::format("dropped {} of prompts, which phase = prefill reads", counted(recording.prompt_rows, "token")));
  if (recording.generated_rows > 0)
    loaded.notices.push_back(fmt::format("dropped {}, which phase = decode reads",
                                         counted(recording.generated_rows, "generated token")));

  int unrecorded = 0;
  Traffic traffic = recording.requests.empty()
                        ? recording.counts.finish(hints, loaded, unrecorded)
                        : finish_trace(std::move(recording.requests), hints, loaded, unrecorded);
  check_pollution(traffic, hints, loaded);
  add_uniform_layers(traffic, unrecorded);
  check_routable(traffic, loaded);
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
