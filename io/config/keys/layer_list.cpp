#include "io/config/keys/layer_list.hpp"

#include <algorithm>
#include <charconv>

#include "io/config/limits.hpp"
#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {

std::vector<int32_t> parse_layer_list(std::string_view text) {
  std::vector<bool> named(2 * size_t{kMaxLayers});
  const auto number = [&](std::string_view digits, int least) {
    digits = trim(digits);
    int value = -1;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, value).ptr != end || value < least || value >= std::ssize(named)) {
      refuse(
          "dense_layers = {} is not allowed; it must be none, or layer numbers below {} such as 0-2, 0,5 or 0-46/2",
          quote(text), named.size());
    }
    return value;
  };
  if (trim(text).empty() || plain_name(text) == "none") return {};
  for (const std::string_view part : split(text, ',')) {
    const size_t slash = part.find('/');
    const std::string_view range = part.substr(0, slash);
    const size_t dash = range.find('-');
    const int first = number(range.substr(0, dash), 0);
    const int last = dash == std::string_view::npos ? first : number(range.substr(dash + 1), first);
    const int step = slash == std::string_view::npos ? 1 : number(part.substr(slash + 1), 1);
    for (int layer = first; layer <= last; layer += step) named[layer] = true;
  }
  std::vector<int32_t> layers;
  for (int layer = 0; layer < std::ssize(named); ++layer) {
    if (named[layer]) layers.push_back(layer);
  }
  return layers;
}

std::string format_layer_list(std::span<const int32_t> layers) {
  std::string text;
  for (size_t first = 0, last = 0; first < layers.size(); first = ++last) {
    const int step = first + 1 < layers.size() ? layers[first + 1] - layers[first] : 1;
    while (last + 1 < layers.size() && layers[last + 1] - layers[last] == step) ++last;
    if (step > 1 && last - first < 2) last = first;
    text += fmt::format("{}{}", first > 0 ? "," : "", layers[first]);
    if (last > first) text += fmt::format("-{}", layers[last]);
    if (last > first && step > 1) text += fmt::format("/{}", step);
  }
  return text.empty() ? "none" : text;
}

LayerNumbers::LayerNumbers(int moe_layers, std::string_view dense_layers) {
  const auto dense = parse_layer_list(dense_layers);
  for (; std::ssize(moe) < moe_layers || std::ranges::binary_search(dense, total); ++total) {
    if (!std::ranges::binary_search(dense, total)) moe.push_back(total);
  }
}

}  // namespace moecarlo
