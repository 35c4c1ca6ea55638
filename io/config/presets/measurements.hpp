#pragma once

#include <span>

#include "io/config/keys/row.hpp"

// Tables of measured times: a baseline's step times, and the layer times that calibration fits.
namespace moecarlo {

/// A row of such a table: the keys that it was measured under, and the values of the measured columns.
struct Measurement {
  Row keys;
  std::vector<double> values;  ///< positive, or unknown where the cell or the column is absent
  std::string place;
};

/// Columns may be keys or among `measured`, in any order and letter case. Each row must have a measured value, and
/// with `needs_batch` a batch. Other columns go to `ignored`.
std::vector<Measurement> read_measurements(std::string_view text, std::span<const std::string_view> measured,
                                           std::vector<std::string>& ignored, bool needs_batch = true);

/// A measured curve of step time over requests per GPU.
struct Baseline {
  Row keys;                              ///< what all rows were measured under
  std::vector<double> requests_per_gpu;  ///< ascending
  std::vector<double> step_ms;
  std::vector<double> user_tokens_per_s;  ///< used where step_ms is unknown
};
Baseline read_baseline(std::string_view text, std::vector<std::string>& ignored);

}  // namespace moecarlo
