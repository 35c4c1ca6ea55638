#include "io/traffic/layout.hpp"

#include <fmt/ranges.h>

#include "io/formats/text/words.hpp"
#include "io/traffic/columns.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

using Axes = std::array<std::string_view, 4>;
constexpr Axes kExpertAxes{"rank", "step", "layer", "expert"};
constexpr Axes kSlotAxes{"rank", "step", "layer", "slot"};
constexpr Axes kPickAxes{"request", "token", "layer", "pick"};

struct RoleName {
  std::string_view name;
  ColumnRole role;
  std::string_view heading;  ///< what the column is called from then on
};
constexpr std::array<RoleName, 8> kRoleNames{{{"layer", ColumnRole::kLayer, "layer"},
                                              {"expert", ColumnRole::kExpert, "expert"},
                                              {"slot", ColumnRole::kExpert, "slot"},
                                              {"picks", ColumnRole::kExpert, "topk_ids"},
                                              {"count", ColumnRole::kCount, "count"},
                                              {"token", ColumnRole::kToken, "token"},
                                              {"step", ColumnRole::kStep, "step"},
                                              {"request", ColumnRole::kRequest, "request"}}};

[[noreturn]] void refuse_layout(std::string_view text) {
  refuse(
      "traffic_layout = {} is not understood; give an array's axes in order, once each, of either '{}' (or slot "
      "for expert) or '{}', "
      "the last at least; or give a table's columns as ROLE=COLUMN, where a role is layer, expert, slot, picks, "
      "count, token, step or request",
      quote(text), fmt::join(kExpertAxes, " "), fmt::join(kPickAxes, " "));
}

/// By its heading, or in a table with no header by its number from 1.
Array stated_column(const Contents& contents, const std::string& name) {
  std::vector<std::string> names;
  const auto number = split_label(name);
  int64_t before = 0;
  for (const Array& array : contents.arrays) {
    if (array.rank() == 0) continue;
    if (plain_name(array.name) == name || plain_name(array.leaf()) == name) return array;
    const int64_t width = array.rank() == 2 ? array.shape[1] : 1;
    if (array.unlabelled && number && number->first.empty() && number->second > before &&
        number->second <= before + width)
      return array.rank() == 1 ? array : array.swapped(0, 1).slice(number->second - before - 1);
    before += width;
    names.push_back(array.unlabelled ? fmt::format("{} to {}", before - width + 1, before) : array.name);
  }
  refuse("traffic_layout names the column {}, which it lacks; it has {}", quote(name),
         shorten(fmt::format("{}", fmt::join(names, ", "))));
}

}  // namespace

StatedLayout::StatedLayout(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace_if(
      spaced, [](char mark) { return mark == ',' || mark == '[' || mark == ']'; }, ' ');
  for (const std::string_view word : split(spaced, ' ')) {
    if (word.empty()) continue;
    const auto parts = split(word, '=');
    const std::string role = plain_name(parts[0]);
    if (parts.size() == 1 && !has_axis(role)) {
      axes_.push_back(role);
    } else if (parts.size() != 2 || std::ranges::count(kRoleNames, role, &RoleName::name) == 0 ||
               !columns_.emplace(role, plain_name(parts[1])).second) {
      refuse_layout(text);
    }
  }
  const auto fits = [&](const Axes& known) {
    return has_axis(known.back()) &&
           std::ranges::all_of(axes_, [&](const auto& axis) { return is_one_of(axis, known); });
  };
  if (!axes_.empty() && (!columns_.empty() || !(fits(kExpertAxes) || fits(kSlotAxes) || fits(kPickAxes))))
    refuse_layout(text);
}

bool StatedLayout::has_axis(std::string_view name) const { return std::ranges::count(axes_, name) > 0; }

std::optional<bool> StatedLayout::counts_slots() const {
  return axes_.empty() ? std::nullopt : std::optional(has_axis("slot"));
}

Array StatedLayout::arranged(Array array) const {
  const Axes& wanted = has_axis("pick") ? kPickAxes : has_axis("slot") ? kSlotAxes : kExpertAxes;
  std::vector<std::string> axes = axes_;
  for (int axis = 0; axis < std::ssize(wanted); ++axis) {
    const auto found = std::ranges::find(axes, wanted[axis]);
    if (found == axes.end()) {
      array = array.with_axis(axis);
      axes.emplace(axes.begin() + axis, wanted[axis]);
    } else {
      array = array.swapped(axis, static_cast<int>(found - axes.begin()));
      std::swap(axes[axis], *found);
    }
  }
  return array;
}

void StatedLayout::rename_columns(Contents& contents, TrafficHints& hints) const {
  std::vector<Array> renamed;
  std::vector<std::string> taken;
  for (const auto& [role, name] : columns_) {
    const RoleName& known = *std::ranges::find(kRoleNames, role, &RoleName::name);
    for (const std::string_view usual : column_names(known.role)) taken.emplace_back(usual);
    if (name == "none") continue;
    Array& column = renamed.emplace_back(stated_column(contents, name));
    taken.push_back(plain_name(column.leaf()));
    column.name = std::string(column.folder()) + std::string(known.heading);
    if (role == "count" || role == "picks") hints.array = known.heading;
  }
  std::erase_if(contents.arrays,
                [&](const Array& array) { return std::ranges::count(taken, plain_name(array.leaf())) > 0; });
  contents.arrays.insert(contents.arrays.end(), renamed.begin(), renamed.end());
}

}  // namespace moecarlo
