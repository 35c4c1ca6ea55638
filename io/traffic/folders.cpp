#include "io/traffic/folders.hpp"

#include "io/formats/text/words.hpp"
#include "io/traffic/arrays.hpp"

namespace moecarlo {
namespace {

using Files = std::vector<std::pair<std::string, Contents>>;

/// The layer in each file's name, if there are several, and the name's other numbers, which tell a request.
std::map<std::string, std::vector<int64_t>> numbers_in_names(const Files& files) {
  std::map<std::string, std::vector<int64_t>> numbers;
  std::set<int64_t> layers;
  for (const auto& [name, contents] : files) {
    const std::vector<int64_t> found = numbers_ending_in_layer(name);
    if (found.empty()) continue;
    layers.insert(found.back());
    numbers[name] = found;
  }
  if (layers.size() < 2) numbers.clear();
  return numbers;
}

/// Such as a file of settings.
bool holds_no_rows(const Contents& contents) {
  constexpr size_t kColumnsOfLongTable = 3;
  const auto has_rows = [](const Array& array) {
    return array.rank() > 1 || array.headerless || split_label(array.name);
  };
  return contents.arrays.size() < kColumnsOfLongTable && std::ranges::none_of(contents.arrays, has_rows);
}

/// Makes one request out of the picks of its layers.
Picks join_layers(std::vector<std::pair<int32_t, Picks>> layers) {
  std::ranges::stable_sort(layers, {}, &std::pair<int32_t, Picks>::first);
  Family family{"layer_#", {}, {0}};
  for (const auto& [layer, picks] : layers) family.members.push_back({{layer}, picks.ids.swapped(0, 1).slice(0)});
  Picks joined = stack_layers(family, family.members);
  joined.request_starts = layers.front().second.request_starts;
  return joined;
}

}  // namespace

Recording collect_files(Files files, const TrafficHints& hints, LoadedTraffic& loaded) {
  const bool several = files.size() > 1;
  const auto named = hints.layers != 1 ? numbers_in_names(files) : std::map<std::string, std::vector<int64_t>>();
  Recording recording;
  std::map<std::vector<int64_t>, std::vector<std::pair<int32_t, Picks>>> layers_by_request;
  for (auto& file : files) {
    const auto numbers = named.find(file.first);
    const bool is_layer = numbers != named.end();
    if (several && (is_layer ? file.second.arrays.empty() : holds_no_rows(file.second))) {
      if (!file.second.arrays.empty()) recording.notices.insert(fmt::format("passed over {}", file.first));
      continue;
    }
    recording.notices.insert(file.second.notices.begin(), file.second.notices.end());
    const size_t before = recording.requests.size();
    const std::string source = located(file.first, [&] {
      recording.file_layer =
          is_layer ? std::optional(layer_number(static_cast<double>(numbers->second.back()))) : std::nullopt;
      return interpret(std::exchange(file.second, {}), hints, recording);
    });
    if (loaded.source.empty()) loaded.source = several ? source + ", and so on in the other files" : source;
    if (!recording.file_layer || recording.requests.size() != before + 1 ||
        recording.requests.back().ids.shape[1] != 1)
      continue;
    const std::vector<int64_t> request(numbers->second.begin(), numbers->second.end() - 1);
    layers_by_request[request].emplace_back(*recording.file_layer, std::move(recording.requests.back()));
    recording.requests.pop_back();
  }
  const auto lacks_layers = [](const Picks& picks) {
    return picks.ids.shape[1] == 1 && picks.layer_numbers.empty();
  };
  if (several && hints.layers != 1 && recording.requests.size() > 1 &&
      std::ranges::all_of(recording.requests, lacks_layers)) {
    refuse(
        "each of its files holds one layer's picks; if they are layers, name them layer_0, layer_1 and so on, and "
        "if they are requests, give layers = 1");
  }
  for (auto& entry : layers_by_request) recording.requests.push_back(join_layers(std::move(entry.second)));
  return recording;
}

}  // namespace moecarlo
