#include "io/traffic/families.hpp"

#include <charconv>

#include "io/config/limits.hpp"
#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

std::pair<std::string, std::vector<int64_t>> take_numbers(std::string_view name) {
  const std::string plain = plain_name(name);
  std::pair<std::string, std::vector<int64_t>> parts;
  for (const char *at = plain.data(), *end = at + plain.size(); at != end;) {
    const bool digit = *at >= '0' && *at <= '9';
    parts.first += digit ? '#' : *at;
    at = digit ? std::from_chars(at, end, parts.second.emplace_back()).ptr : at + 1;
  }
  return parts;
}

/// Which of a pattern's numbers the word before it calls a layer, or SIZE_MAX.
size_t named_layer(std::string_view pattern) {
  const auto parts = split(pattern, '#');
  for (size_t i = 0; i + 1 < parts.size(); ++i) {
    const std::string_view before = parts[i].substr(0, parts[i].find_last_not_of("_/.") + 1);
    const auto ends = [&](std::string_view word) { return before.ends_with(word); };
    if (before.substr(before.find_last_of("_/.") + 1) == "l" ||
        std::ranges::any_of(std::array{"layer", "layers", "layer_id", "layer_idx", "block", "blocks"}, ends)) {
      return i;
    }
  }
  return SIZE_MAX;
}

std::vector<Array> rows_from_numbers(const Contents& contents) {
  std::map<std::string, std::map<int64_t, double>> rows;
  int64_t width = 0;
  for (const auto& [path, value] : contents.numbers) {
    const size_t slash = path.rfind('/');
    const auto label =
        slash == std::string::npos ? std::nullopt : split_label(std::string_view(path).substr(slash + 1));
    if (!label || label->second >= kMaxExperts || !split_label(std::string_view(path).substr(0, slash))) continue;
    rows[path.substr(0, slash)][label->second] = value;
    width = std::max(width, label->second + 1);
  }
  std::vector<Array> arrays;
  if (std::ssize(rows) > kMaxLayers) return arrays;
  for (const auto& [name, cells] : rows) {
    Column row;
    for (int64_t i = 0; i < width; ++i) row.push(cells.contains(i) ? cells.at(i) : 0);
    arrays.push_back(std::move(row).finish(name, {width}));
  }
  return arrays;
}

}  // namespace

std::string_view Family::stem() const {
  std::string_view rest = pattern;
  while (rest.ends_with("/#")) rest.remove_suffix(2);
  return rest.substr(rest.rfind('/') + 1);
}

std::string Family::title() const {
  if (members.size() == 1) return first().title();
  return fmt::format("{} and {} like it", first().title(), members.size() - 1);
}

std::pair<int64_t, std::optional<int64_t>> Family::coordinates(const Member& member) const {
  if (axes.empty()) return {0, std::nullopt};
  return {member.numbers[axes.back()],
          axes.size() > 1 ? std::optional(member.numbers[axes[axes.size() - 2]]) : std::nullopt};
}

bool Family::names_layers() const { return named_layer(pattern) != SIZE_MAX; }

std::vector<int64_t> numbers_ending_in_layer(std::string_view name) {
  auto [pattern, numbers] = take_numbers(name);
  const size_t layer = named_layer(pattern);
  if (layer >= numbers.size()) return {};
  const auto at = numbers.begin() + static_cast<std::ptrdiff_t>(layer);
  std::rotate(at, at + 1, numbers.end());
  return numbers;
}

std::vector<Family> find_families(const Contents& contents) {
  std::map<std::pair<std::string, int>, Family> found;
  const std::vector<Array> made = rows_from_numbers(contents);
  for (const auto* arrays : {&contents.arrays, &made}) {
    for (const Array& array : *arrays) {
      if (array.rank() == 0 || array.size() == 0) continue;
      auto [pattern, numbers] = take_numbers(array.name);
      Family& family = found[{pattern, array.rank()}];
      family.pattern = pattern;
      family.members.push_back({std::move(numbers), array});
    }
  }
  std::vector<Family> families;
  for (auto& entry : found) {
    Family& family = entry.second;
    // A name may itself hold a `#`, so members with another count of numbers are strangers.
    const size_t count = family.members[0].numbers.size();
    std::erase_if(family.members, [&](const Family::Member& member) { return member.numbers.size() != count; });
    const size_t layer = named_layer(family.pattern);
    const bool has_layer = layer < count;
    for (Family::Member& member : family.members) {
      auto& numbers = member.numbers;
      if (has_layer) std::rotate(numbers.begin() + layer, numbers.begin() + layer + 1, numbers.end());
    }
    std::ranges::stable_sort(family.members, {}, &Family::Member::numbers);
    for (size_t axis = 0; axis < count; ++axis) {
      const auto differs = [&](const Family::Member& member) {
        return member.numbers[axis] != family.members[0].numbers[axis];
      };
      if (count == 1 || family.pattern == "#_#" || (has_layer && axis + 1 == count) ||
          std::ranges::any_of(family.members, differs))
        family.axes.push_back(axis);
    }
    families.push_back(std::move(family));
  }
  return families;
}

}  // namespace moecarlo
