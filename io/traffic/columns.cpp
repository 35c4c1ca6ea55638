#include "io/traffic/columns.hpp"

#include <fmt/format.h>

#include <cmath>
#include <functional>

#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

template <class... Words>
constexpr auto words(Words... each) {
  return std::array<std::string_view, sizeof...(each)>{each...};
}

constexpr auto kLayer = words("layer", "layer_id", "layer_idx", "layer_index", "layer_num", "layer_number",
                              "moe_layer", "moe_layer_id", "block", "il");
constexpr auto kExpert = words("logical_expert_id", "logical_expert", "expert", "expert_id", "expert_idx",
                               "expert_index", "global_expert_id", "eid", "expert_ids", "experts");
constexpr auto kSlot = words("slot", "slot_id", "physical_expert_id", "physical_expert");
constexpr auto kCount =
    words("count", "counts", "load", "visits", "hits", "tokens", "num_tokens", "n_tokens", "token_count",
          "activations", "activation_count", "frequency", "freq", "total", "n", "value");
constexpr auto kToken = words("position", "pos", "token_pos", "token_position", "token_idx", "token_index", "token",
                              "tok", "token_id", "t", "_parent");
constexpr auto kStep = words("forward_pass_id", "step", "step_id", "iteration", "iter", "pass");
constexpr auto kRequest = words("request", "request_id", "req", "req_id", "rid", "seq", "seq_id", "sequence",
                                "sequence_id", "prompt_id", "prompt_idx", "sample", "sample_id", "turn");
constexpr auto kPhase = words("phase", "stage");

bool is_beside(const Array& column, const Array& array) {
  return column.rank() == 1 && column.shape[0] == array.shape[0] && array.folder().starts_with(column.folder());
}

bool is_whole(const Array& column) {
  for (int64_t row = 0; row < column.size(); ++row) {
    if (column.at(row) != std::floor(column.at(row))) return false;
  }
  return true;
}

/// Whether the two stand in one ratio within each layer, up to the rounding of a printed share.
bool agree_by_layer(const Array& one, const Array& other, const Array& layer) {
  constexpr double kRounding = 0.005;
  std::map<int64_t, std::pair<double, double>> totals;
  const auto totals_at = [&](int64_t row) -> auto& { return totals[std::bit_cast<int64_t>(layer.at(row))]; };
  for (int64_t row = 0; row < one.size(); ++row) {
    totals_at(row).first += one.at(row);
    totals_at(row).second += other.at(row);
  }
  std::map<int64_t, double> gaps;
  for (int64_t row = 0; row < one.size(); ++row) {
    const auto [sum, other_sum] = totals_at(row);
    const double gap = std::abs(one.at(row) / sum - other.at(row) / other_sum);
    if ((gaps[std::bit_cast<int64_t>(layer.at(row))] += gap) > kRounding) return false;
  }
  return true;
}

/// A column that is the same for all of a layer's experts tells of the layer, such as its tokens or its passes.
bool varies_within_layers(const Array& column, const Array& layer) {
  std::map<int64_t, double> firsts;
  for (int64_t row = 0; row < column.size(); ++row) {
    if (firsts.try_emplace(std::bit_cast<int64_t>(layer.at(row)), column.at(row)).first->second != column.at(row))
      return true;
  }
  return false;
}

bool speaks_of_counts(const std::string& name) {
  return std::ranges::any_of(split(name, '_'), [](std::string_view word) {
    return is_one_of(word, {"count", "counts", "load", "visits", "hits", "tokens"});
  });
}

template <class Wanted>
void prefer(std::vector<const Array*>& columns, const Wanted& wanted) {
  if (std::ranges::any_of(columns, wanted)) std::erase_if(columns, std::not_fn(wanted));
}

}  // namespace

std::span<const std::string_view> column_names(ColumnRole role) {
  switch (role) {
    // clang-format off
    case ColumnRole::kLayer: return kLayer;
    case ColumnRole::kExpert: return kExpert;
    case ColumnRole::kSlot: return kSlot;
    case ColumnRole::kCount: return kCount;
    case ColumnRole::kToken: return kToken;
    case ColumnRole::kStep: return kStep;
    case ColumnRole::kRequest: return kRequest;
    case ColumnRole::kPhase: return kPhase;
      // clang-format on
  }
  return {};
}

const Array* find_column(const Contents& contents, const Array& array, std::span<const std::string_view> names) {
  for (const std::string_view name : names) {
    for (const Array& other : contents.arrays) {
      if (other.leaf().size() == name.size() && is_beside(other, array) && plain_name(other.leaf()) == name)
        return &other;
    }
  }
  return nullptr;
}

const Array* find_count_column(const Contents& contents, const Array& expert, const Array& layer) {
  std::vector<const Array*> found;
  for (const std::string_view name : kCount) {
    if (const Array* column = find_column(contents, expert, std::array{name})) found.push_back(column);
  }
  // In a table of tokens, a column such as prompt_tokens is no count.
  if (found.empty() && find_column(contents, expert, kToken) != nullptr) return nullptr;
  for (const Array& array : contents.arrays) {
    if (is_beside(array, expert) && array.problem.empty() && speaks_of_counts(plain_name(array.leaf())) &&
        std::ranges::count(found, &array) == 0)
      found.push_back(&array);
  }
  if (found.empty()) return nullptr;
  require_complete(*found.front());
  prefer(found, [](const Array* column) { return column->problem.empty() && !column->absent; });
  prefer(found, [&](const Array* column) { return varies_within_layers(*column, layer); });
  prefer(found, [](const Array* column) { return is_whole(*column); });
  for (const Array* rival : std::span(found).subspan(1)) {
    if (agree_by_layer(*found.front(), *rival, layer)) continue;
    refuse(
        "the columns {} and {} could each be the counts, and they differ; choose one with traffic_array "
        "(--traffic-array NAME)",
        quote(found.front()->leaf()), quote(rival->leaf()));
  }
  return found.front();
}

const Array* find_unexplained_column(const Contents& contents, const Array& expert) {
  for (const Array& array : contents.arrays) {
    const std::string name = plain_name(array.leaf());
    const bool explained = is_one_of(name, kLayer) || is_one_of(name, kExpert) || is_one_of(name, kSlot) ||
                           is_one_of(name, kStep) || is_one_of(name, kRequest) || is_one_of(name, kPhase) ||
                           is_one_of(name, {"", "index", "rank", "k", "pick", "_parent"});
    if (!explained && is_beside(array, expert) && array.problem.empty() && is_whole(array)) return &array;
  }
  return nullptr;
}

Contents records_with(const Contents& contents, const Array& key) {
  Contents kept{{}, contents.numbers, contents.notices};
  for (const Array& array : contents.arrays) {
    const bool in_table = array.by_record && array.shape[0] == key.shape[0];
    kept.arrays.push_back(in_table ? array.without(*key.absent) : array);
  }
  return kept;
}

void require_complete(const Array& column) {
  column.require_sound();
  if (!column.absent) return;
  const auto record = std::find(column.absent->begin(), column.absent->end(), true) - column.absent->begin();
  refuse("record {} of those that hold traffic has no {}; each needs one", record + 1, quote(column.leaf()));
}

int64_t whole_cell(const Array& column, int64_t row, std::string_view what, double least, double most) {
  const double value = column.at(row);
  if (column.lacks(row)) require_complete(column);
  if (!(value >= least && value <= most) || value != std::floor(value)) {
    refuse("row {}: the {} is {}; it must be a whole number from {:.0f} to {:.0f}", row + 1, what, value, least,
           most);
  }
  return static_cast<int64_t>(value);
}

}  // namespace moecarlo
