#pragma once

#include <optional>

#include "io/keys/table.hpp"
#include "io/traffic/traffic.hpp"

// The steps between a file's arrays and checked Traffic: find out what the arrays mean, collect them, finish them.
namespace moecarlo {

/// Sums rows of counts by layer, and by step where there are steps.
class CountSheet {
 public:
  /// Refuses negative and non-finite counts, and rows of unlike width.
  void add(std::optional<int64_t> step, int32_t layer, std::span<const double> row);
  /// One cell of a long table, whose rows are as wide as its highest expert.
  void add(std::optional<int64_t> step, int32_t layer, int expert, double count);
  [[nodiscard]] bool empty() const { return totals_.empty(); }
  Traffic finish(const TrafficHints& hints, LoadedTraffic& loaded);

  bool ring_buffer = false;  ///< steps are places in a ring, so the ones after a gap come first

 private:
  void add_at(std::optional<int64_t> step, int32_t layer, size_t first, std::span<const double> counts);
  [[nodiscard]] std::vector<int64_t> steps_in_order(std::span<const int32_t> layers, LoadedTraffic& loaded) const;

  std::map<int32_t, std::vector<double>> totals_;
  std::map<int64_t, std::map<int32_t, std::vector<int32_t>>> steps_;
  size_t width_ = 0;
  size_t cells_ = 0;
  bool has_rows_ = false;
  bool whole_steps_ = true;
};

/// Picks as [token, layer, pick], for one request or for several in turn.
struct Picks {
  Array ids;
  std::vector<int32_t> layer_numbers;   ///< empty if they count from 0
  std::vector<int64_t> request_starts;  ///< of the requests after the first
};
Traffic finish_trace(std::vector<Picks> requests, const TrafficHints& hints, LoadedTraffic& loaded);

struct Recording {
  CountSheet counts;
  std::vector<Picks> requests;
};

/// Adds a file's traffic to the recording, and says which arrays held it.
std::string interpret(const Contents& contents, const TrafficHints& hints, Recording& recording);
/// The same for a table with a column of layers. Returns nothing if the file is not one.
std::optional<std::string> interpret_table(const Contents& contents, const TrafficHints& hints,
                                           Recording& recording);

/// Whether the last axis holds a token's picks and not a count for each expert.
bool holds_picks(const Array& array, const TrafficHints& hints);
/// The column beside `array` that has one of the names, trying them in order.
const Array* find_column(const Contents& contents, const Array& array, std::span<const std::string_view> names);
std::span<const std::string_view> layer_column_names();
std::span<const std::string_view> request_column_names();
std::span<const std::string_view> step_column_names();
/// A value that must be a layer's number.
int32_t layer_number(double value);

struct RecordedLayer {
  int32_t number;
  bool live;  ///< it has routing, so it is not dense
};
/// Says which of the recorded layers, which ascend, are the model's MoE layers, and sets `dense_layers`.
std::vector<int> choose_layers(std::span<const RecordedLayer> recorded, const TrafficHints& hints,
                               LoadedTraffic& loaded);

}  // namespace moecarlo
