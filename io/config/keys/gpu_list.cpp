#include "io/config/keys/gpu_list.hpp"

#include <cmath>

#include "io/formats/text/words.hpp"

namespace moecarlo {

std::vector<double> parse_gpu_list(const Row& row, Field key, int gpus, const GpuValues& values) {
  const std::string& text = row.text(key);
  if (text.empty() || plain_name(text) == "none") return {};
  std::vector<double> all(gpus, values.usual);
  std::vector<bool> named(gpus);
  for (const std::string_view item : split(text, ',')) {
    const auto sides = split(item, ':');
    const auto range = split(sides.front(), '-');
    const auto number = [](std::string_view word) { return parse_number(trim(word)).value_or(NAN); };
    const double first = number(range.front());
    const double last = number(range.back());
    const double value = number(sides.back());
    if (sides.size() != 2 || range.size() > 2 || !(first <= last) || first != std::floor(first) ||
        last != std::floor(last))
      refuse("{}: {} is not GPU:VALUE or FIRST-LAST:VALUE, such as 0-3:1,7:2", key->name, quote(trim(item)));
    if (last >= gpus)
      refuse("{}: there is no GPU {}; in this layout they run from 0 to {}", key->name, last, gpus - 1);
    if (!(value >= values.least && value <= values.most) || (values.whole && value != std::floor(value))) {
      refuse("{}: {} is not allowed in {}; it must be a {}number from {} to {}", key->name,
             quote(trim(sides.back())), quote(trim(item)), values.whole ? "whole " : "", values.least, values.most);
    }
    for (auto gpu = static_cast<int>(first); gpu <= last; ++gpu) {
      if (named[gpu]) refuse("{}: GPU {} is named twice; name each once", key->name, gpu);
      named[gpu] = true;
      all[gpu] = value;
    }
  }
  if (std::ranges::count(all, values.usual) == gpus) all.clear();
  return all;
}

}  // namespace moecarlo
