#pragma once

#include <optional>
#include <set>

#include "io/config/limits.hpp"
#include "io/traffic/traffic.hpp"
#include "sim/error.hpp"

// The steps between a file's arrays and checked Traffic: find out what the arrays mean, collect them, finish them.
namespace moecarlo {

/// Step numbers up to this are exact in a double.
inline constexpr double kLargestStep = 1e15;

/// Whether an id is the largest value of an integer type, which some pad with in place of -1.
inline bool is_largest_of_type(double id) {
  return id == INT8_MAX || id == UINT8_MAX || id == INT16_MAX || id == UINT16_MAX || id == INT32_MAX ||
         id == UINT32_MAX;
}

/// Sums rows of counts by layer, and by step where there are steps.
class CountSheet {
 public:
  /// Refuses negative and non-finite counts, and rows of unlike width in one layer.
  void add(std::optional<int64_t> step, int32_t layer, std::span<const double> row);
  /// One cell of a long table, whose rows are as wide as its highest expert.
  void add(std::optional<int64_t> step, int32_t layer, int expert, double count);
  [[nodiscard]] bool empty() const { return totals_.empty(); }
  /// Gives the layers that were recorded, and sets `unrecorded`.
  Traffic finish(const TrafficHints& hints, LoadedTraffic& loaded, int& unrecorded);

  bool ring_buffer = false;  ///< steps are places in a ring, so the ones after a gap come first

 private:
  void add_at(std::optional<int64_t> step, int32_t layer, size_t first, std::span<const double> counts);
  [[nodiscard]] size_t width_of(std::span<const int32_t> layers) const;
  [[nodiscard]] std::vector<int64_t> steps_in_order(std::span<const int32_t> layers, LoadedTraffic& loaded) const;

  std::map<int32_t, std::vector<double>> totals_;
  std::map<int64_t, std::map<int32_t, std::vector<int32_t>>> steps_;
  size_t cells_ = 0;
  std::set<int32_t> whole_rows_;  ///< the layers that were given as rows, and so show their width
  bool whole_steps_ = true;
};

/// Picks as [token, layer, pick], for one request or for several in turn.
struct Picks {
  Array ids;
  std::vector<int32_t> layer_numbers;   ///< empty if they count from 0
  std::vector<int64_t> request_starts;  ///< of the requests after the first
};
Traffic finish_trace(std::vector<Picks> requests, const TrafficHints& hints, LoadedTraffic& loaded,
                     int& unrecorded);

/// What has been collected from the files so far.
struct Recording {
  CountSheet counts;
  std::vector<Picks> requests;
  std::optional<int32_t> file_layer;  ///< the layer that the present file's name gives it
  std::set<std::string> notices;
  int64_t prompt_rows = 0;     ///< of responses, that were left out
  int64_t generated_rows = 0;  ///< likewise
};

/// Adds a file's traffic to the recording, and says which arrays held it.
std::string interpret(Contents contents, TrafficHints hints, Recording& recording);
/// The same for a table. Returns nothing if the file is not one.
std::optional<std::string> interpret_table(const Contents& contents, const TrafficHints& hints,
                                           Recording& recording);

/// A value that must be a layer's number.
int32_t layer_number(double value);

}  // namespace moecarlo
