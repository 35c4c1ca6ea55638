#pragma once

#include "io/traffic/columns.hpp"
#include "io/traffic/recording.hpp"

namespace moecarlo {

/// The columns that say where each row of a table belongs. All but the layer may be null.
struct TrafficTable {
  const Array* layer;
  const Array* step;
  const Array* token;
  const Array* request;
  const Array* phase;

  [[nodiscard]] int64_t rows() const { return layer->shape[0]; }
  [[nodiscard]] int32_t layer_at(int64_t row) const { return layer_number(layer->at(row)); }
  [[nodiscard]] std::optional<int64_t> step_at(int64_t row) const {
    if (step == nullptr) return std::nullopt;
    return whole_cell(*step, row, "step", -kLargestStep, kLargestStep);
  }
};

/// Gathers the rows of `ids`, which is [row, pick], into [token, layer, pick].
Picks gather_picks(const TrafficTable& table, const Array& ids, const TrafficHints& hints);

}  // namespace moecarlo
