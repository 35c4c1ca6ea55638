#include <cmath>

#include "io/text/words.hpp"
#include "io/traffic/recording.hpp"

// Tables with a column of layers: long or wide counts, and traces with a row for each visit or each token and
// layer.
namespace moecarlo {
namespace {

template <class... Words>
constexpr auto words(Words... each) {
  return std::array<std::string_view, sizeof...(each)>{each...};
}

constexpr auto kLayer = words("layer", "layer_id", "layer_idx", "layer_index", "layer_num", "layer_number",
                              "moe_layer", "moe_layer_id", "block", "il");
constexpr auto kExpert = words("expert", "expert_id", "expert_idx", "expert_index", "logical_expert_id",
                               "logical_expert", "global_expert_id", "eid");
constexpr auto kCount =
    words("count", "counts", "load", "visits", "hits", "tokens", "num_tokens", "n_tokens", "token_count",
          "activations", "activation_count", "frequency", "freq", "total", "n", "value");
constexpr auto kToken = words("position", "pos", "token_pos", "token_position", "token_idx", "token_index", "token",
                              "tok", "token_id", "t", "_parent");
constexpr auto kStep = words("forward_pass_id", "step", "step_id", "iteration", "iter", "pass");
constexpr auto kRequest = words("request", "request_id", "req", "req_id", "rid", "seq", "seq_id", "sequence",
                                "sequence_id", "prompt_id", "prompt_idx", "sample", "sample_id", "turn");
constexpr auto kPhase = words("phase", "stage");
constexpr auto kRowNames = words("");

std::string_view folder_of(const Array& array) {
  return std::string_view(array.name).substr(0, array.name.rfind('/') + 1);
}

int64_t whole(double value, std::string_view what, int64_t row, double least, double most) {
  if (!(value >= least && value <= most) || value != std::floor(value)) {
    refuse("row {}: the {} is {}; it must be a whole number from {:.0f} to {:.0f}", row + 1, what, value, least,
           most);
  }
  return static_cast<int64_t>(value);
}

struct Table {
  const Array* layer = nullptr;
  const Array* step = nullptr;

  [[nodiscard]] int64_t rows() const { return layer->shape[0]; }
  [[nodiscard]] int32_t layer_at(int64_t row) const { return layer_number(layer->at(row)); }
  [[nodiscard]] std::optional<int64_t> step_at(int64_t row) const {
    return step == nullptr ? std::nullopt : std::optional(whole(step->at(row), "step", row, -1e15, 1e15));
  }
};

void add_long_counts(const Table& table, const Array& expert, const Array* count, const TrafficHints& hints,
                     CountSheet& sheet) {
  expert.require_sound();
  if (count != nullptr) count->require_sound();
  const int limit = hints.experts > 0 && hints.placement.empty() ? hints.experts : kMaxSlots;
  for (int64_t row = 0; row < table.rows(); ++row) {
    sheet.add(table.step_at(row), table.layer_at(row),
              static_cast<int>(whole(expert.at(row), "expert id", row, 0, limit - 1)),
              count != nullptr ? count->at(row) : 1);
  }
}

void add_wide_counts(const Table& table, const Array& counts, CountSheet& sheet) {
  counts.require_sound();
  if (!counts.ragged.empty()) refuse("the rows of {} are ragged: {}", counts.title(), counts.ragged);
  std::vector<double> values(counts.shape[1]);
  for (int64_t row = 0; row < table.rows(); ++row) {
    counts.read(row * counts.strides[0], values);
    sheet.add(table.step_at(row), table.layer_at(row), values);
  }
}

/// Gathers rows into [token, layer, pick]. `keys` name a token, the request first; `ids` is [row, pick].
Picks gather_picks(const Table& table, const Array& ids, std::array<const Array*, 4> keys) {
  ids.require_sound();
  using Key = std::array<double, 4>;
  const auto key_at = [&](int64_t row) {
    Key key{};
    for (size_t i = 0; i < keys.size(); ++i) key[i] = keys[i] != nullptr ? keys[i]->at(row) : 0;
    if (std::ranges::any_of(key, [](double part) { return std::isnan(part); }))
      refuse("row {}: the token is NaN", row + 1);
    return key;
  };
  std::map<Key, int64_t> tokens;
  std::map<int32_t, int64_t> layers;
  for (int64_t row = 0; row < table.rows(); ++row) {
    tokens.try_emplace(tokens.end(), key_at(row), 0);
    layers.try_emplace(table.layer_at(row), 0);
  }
  Picks picks;
  for (auto& [number, index] : layers) {
    index = std::ssize(picks.layer_numbers);
    picks.layer_numbers.push_back(number);
  }
  int64_t count = 0;
  double request = tokens.begin()->first[0];
  for (auto& [key, index] : tokens) {
    if (std::exchange(request, key[0]) != key[0]) picks.request_starts.push_back(count);
    index = count++;
  }
  const auto too_sparse = [&](int64_t cells) {
    if (cells > 32 * ids.size() + 4096)
      refuse("most of its tokens lack most layers or picks; check the column that numbers the tokens");
  };
  too_sparse(count * std::ssize(layers));
  const auto cell_at = [&](int64_t row) {
    return tokens[key_at(row)] * std::ssize(layers) + layers[table.layer_at(row)];
  };

  std::vector<uint8_t> filled(count * layers.size());
  for (int64_t row = 0; row < table.rows(); ++row) {
    uint8_t& so_far = filled[cell_at(row)];
    if (so_far + ids.shape[1] > kMaxTopK) {
      refuse("row {}: one token has more than {} picks in a layer; check the column that numbers the tokens",
             row + 1, kMaxTopK);
    }
    so_far += ids.shape[1];
  }
  const int64_t width = std::ranges::max(filled);
  too_sparse(std::ssize(filled) * width);
  Column dense;
  dense.pad(std::ssize(filled) * width);
  std::ranges::fill(filled, 0);
  std::vector<double> values(ids.shape[1]);
  for (int64_t row = 0; row < table.rows(); ++row) {
    ids.read(row * ids.strides[0], values);
    const int64_t cell = cell_at(row);
    for (const double id : values) dense.set(cell * width + filled[cell]++, id);
  }
  picks.ids = std::move(dense).finish(ids.name, {count, std::ssize(layers), width});
  return picks;
}

/// The matrix beside a column of layers: the named one, else the one of picks, else the only one.
const Array* find_matrix(const Contents& contents, const Array& layer, const TrafficHints& hints) {
  std::vector<const Array*> found;
  for (const Array& array : contents.arrays) {
    const bool wanted = hints.array.empty() || plain_name(array.leaf()) == plain_name(hints.array);
    if (!wanted || array.rank() < 2 || array.size() == 0 || array.shape[0] != layer.shape[0] ||
        folder_of(array) != folder_of(layer)) {
      continue;
    }
    // Each record holds a whole batch, so it is no row of a table.
    if (array.rank() == 3 && array.by_record && holds_picks(array, hints)) return nullptr;
    if (array.rank() == 2) found.push_back(&array);
  }
  const auto not_picks = [&](const Array* array) { return !holds_picks(*array, hints); };
  if (!std::ranges::all_of(found, not_picks)) std::erase_if(found, not_picks);
  return found.size() == 1 ? found[0] : nullptr;
}

std::optional<std::string> read_table(const Contents& contents, const Array& layer, const TrafficHints& hints,
                                      Recording& recording) {
  const auto column = [&](std::span<const std::string_view> names) { return find_column(contents, layer, names); };
  const Table table{&layer, column(kStep)};
  const Array* expert = column(kExpert);
  const Array* matrix = expert == nullptr ? find_matrix(contents, layer, hints) : nullptr;
  if (expert == nullptr && matrix == nullptr) return std::nullopt;
  layer.require_sound();
  const std::string chosen = plain_name(hints.array);
  const Array* count = hints.array.empty() ? column(kCount) : column(std::array{std::string_view(chosen)});
  const bool has_tokens = column(kToken) != nullptr || table.step != nullptr;
  const bool picks = expert != nullptr ? count == nullptr && has_tokens : has_tokens && holds_picks(*matrix, hints);
  if (picks) {
    Array ids = expert != nullptr ? expert->with_axis(1) : *matrix;
    recording.requests.push_back(
        gather_picks(table, ids, {column(kRequest), column(kPhase), table.step, column(kToken)}));
    return fmt::format("a table of picks with {}", counted(table.rows(), "row"));
  }
  if (matrix != nullptr) {
    add_wide_counts(table, *matrix, recording.counts);
    return fmt::format("a table of counts with {} of {}", counted(table.rows(), "row"), matrix->shape[1]);
  }
  if (count == nullptr) {
    refuse(
        "it has columns of layers and experts, but none that is known to hold counts or to number tokens; name the "
        "column of counts with traffic_array");
  }
  add_long_counts(table, *expert, count, hints, recording.counts);
  return fmt::format("the column {} of a table with {}", quote(count->leaf()), counted(table.rows(), "row"));
}

}  // namespace

std::span<const std::string_view> layer_column_names() { return kLayer; }
std::span<const std::string_view> request_column_names() { return kRequest; }
std::span<const std::string_view> step_column_names() { return kStep; }

int32_t layer_number(double value) {
  if (!(value >= 0 && value < 2 * kMaxLayers) || value != std::floor(value)) {
    refuse("a layer is numbered {}; layer numbers must be whole, from 0 to {}", value, 2 * kMaxLayers - 1);
  }
  return static_cast<int32_t>(value);
}

const Array* find_column(const Contents& contents, const Array& array, std::span<const std::string_view> names) {
  for (const std::string_view name : names) {
    for (const Array& other : contents.arrays) {
      if (other.rank() == 1 && other.shape[0] == array.shape[0] && other.leaf().size() == name.size() &&
          plain_name(other.leaf()) == name && folder_of(array).starts_with(folder_of(other))) {
        return &other;
      }
    }
  }
  return nullptr;
}

std::optional<std::string> interpret_table(const Contents& contents, const TrafficHints& hints,
                                           Recording& recording) {
  for (const auto names :
       {std::span<const std::string_view>(kLayer), std::span<const std::string_view>(kRowNames)}) {
    for (const Array& array : contents.arrays) {
      if (array.rank() != 1 || array.shape[0] == 0 || !is_one_of(plain_name(array.leaf()), names)) continue;
      // Row names are layers only in a wide table whose columns are not.
      const Array* matrix = find_matrix(contents, array, hints);
      if (array.name.empty() && (matrix == nullptr || matrix->name.starts_with("layer") || !array.problem.empty()))
        continue;
      if (auto source = read_table(contents, array, hints, recording)) return source;
    }
  }
  return std::nullopt;
}

}  // namespace moecarlo
