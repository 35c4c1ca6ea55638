#include <cmath>

#include "io/traffic/table.hpp"

// Traces with a row for each token and layer, or for each visit.
namespace moecarlo {
namespace {

/// A token's name. Its order is the trace's.
struct TokenKey {
  double request = 0;
  int64_t restarts = 0;  ///< how often the tokens' numbers have started again, each time for another request
  double phase = 0;
  double step = 0;
  double token = 0;

  auto operator<=>(const TokenKey&) const = default;  // NOLINT(modernize-use-nullptr): Clang 14 misreads it
};

TokenKey key_of_row(const TrafficTable& table, int64_t row) {
  const auto at = [&](const Array* column) {
    const double value = column != nullptr ? column->at(row) : 0;
    if (std::isnan(value)) refuse("row {}: the token is NaN", row + 1);
    return value;
  };
  return {at(table.request), 0, at(table.phase), at(table.step), at(table.token)};
}

/// Where each token's rows in a layer start, if rows are visits and a token's stand together; else nothing.
std::vector<bool> starts_of_visits(const TrafficTable& table, const TrafficHints& hints) {
  std::vector<bool> starts(table.rows());
  std::map<int32_t, std::pair<TokenKey, int64_t>> runs;  // by layer: the latest token, and its rows so far
  std::set<int64_t> lengths;
  for (int64_t row = 0; row < table.rows(); ++row) {
    auto& [key, length] = runs[table.layer_at(row)];
    starts[row] = length == 0 || key != key_of_row(table, row);
    if (starts[row] && length > 0) lengths.insert(std::exchange(length, 0));
    key = key_of_row(table, row);
    ++length;
  }
  for (const auto& [layer, run] : runs) lengths.insert(run.second);
  const int64_t length = *lengths.begin();
  const bool together = lengths.size() == 1 && (hints.top_k > 0 ? length >= hints.top_k : length > 1);
  return together ? starts : std::vector<bool>();
}

/// Each row's token, numbered in order. Marks where requests start.
std::vector<int64_t> number_tokens(const TrafficTable& table, const std::vector<bool>& starts, Picks& picks) {
  struct Progress {
    int64_t restarts = 0;
    std::set<TokenKey> seen;
    int64_t rows = 0;
  };
  std::map<std::pair<double, int32_t>, Progress> progress;  // by request and layer
  std::map<TokenKey, int64_t> tokens;
  std::vector<const int64_t*> token_of;
  for (int64_t row = 0; row < table.rows(); ++row) {
    TokenKey key = key_of_row(table, row);
    if (!starts.empty()) {
      Progress& so_far = progress[{key.request, table.layer_at(row)}];
      if (table.token == nullptr) {
        // The rows of one step and layer are its tokens in turn.
        if (starts[row]) so_far.rows = so_far.seen.insert(key).second ? 0 : so_far.rows + 1;
        key.token = static_cast<double>(so_far.rows);
      } else if (starts[row] && !so_far.seen.insert(key).second) {
        so_far.seen = {key};
        ++so_far.restarts;
      }
      key.restarts = so_far.restarts;
    }
    token_of.push_back(&tokens.try_emplace(tokens.end(), key, 0)->second);
  }
  int64_t count = 0;
  TokenKey previous = tokens.begin()->first;
  for (auto& [key, index] : tokens) {
    if (key.request != previous.request || key.restarts != previous.restarts) picks.request_starts.push_back(count);
    previous = key;
    index = count++;
  }
  std::vector<int64_t> numbers(token_of.size());
  std::ranges::transform(token_of, numbers.begin(), [](const int64_t* index) { return *index; });
  return numbers;
}

}  // namespace

Picks gather_picks(const TrafficTable& table, const Array& ids, const TrafficHints& hints) {
  constexpr int64_t kMostCellsPerId = 32;
  constexpr int64_t kCellsAlwaysAllowed = 4096;
  require_complete(ids);
  Picks picks;
  const bool has_whole_rows = ids.shape[1] > 1;
  const std::vector<int64_t> token_of = number_tokens(
      table, has_whole_rows ? std::vector<bool>(table.rows(), true) : starts_of_visits(table, hints), picks);
  const int64_t tokens = std::ranges::max(token_of) + 1;
  std::map<int32_t, int64_t> layers;
  for (int64_t row = 0; row < table.rows(); ++row) layers.try_emplace(table.layer_at(row), 0);
  for (auto& [number, index] : layers) {
    index = std::ssize(picks.layer_numbers);
    picks.layer_numbers.push_back(number);
  }
  const auto check_density = [&](int64_t cells) {
    if (cells > kMostCellsPerId * ids.size() + kCellsAlwaysAllowed)
      refuse(
          "most of its tokens lack most layers or picks; name the column that numbers the tokens with "
          "traffic_layout, as token=NAME");
  };
  check_density(tokens * std::ssize(layers));
  const auto cell_at = [&](int64_t row) {
    return token_of[row] * std::ssize(layers) + layers[table.layer_at(row)];
  };

  std::vector<uint8_t> filled(tokens * layers.size());
  for (int64_t row = 0; row < table.rows(); ++row) {
    uint8_t& so_far = filled[cell_at(row)];
    if (so_far + ids.shape[1] > kMaxTopK) {
      refuse(
          "row {}: one token has more than {} picks in a layer; name the column that numbers the tokens with "
          "traffic_layout, as token=NAME or token=none",
          row + 1, kMaxTopK);
    }
    so_far += ids.shape[1];
  }
  const int64_t width = std::ranges::max(filled);
  check_density(std::ssize(filled) * width);
  Column dense;
  dense.pad(std::ssize(filled) * width);
  std::ranges::fill(filled, 0);
  for (int64_t row = 0; row < table.rows(); ++row) {
    const int64_t cell = cell_at(row);
    for (const double id : ids.row(row)) dense.set(cell * width + filled[cell]++, id);
  }
  picks.ids = std::move(dense).finish(ids.name, {tokens, std::ssize(layers), width});
  return picks;
}

}  // namespace moecarlo
