#pragma once

#include <filesystem>

#include "io/store/arrays.hpp"
#include "io/store/point.hpp"
#include "io/store/served.hpp"

namespace moecarlo {

/// A point, and where it goes in the file.
struct PointEntry {
  const PointRow* point = nullptr;
  bool is_baseline = false;  ///< a baseline's own configuration, and not a point of the sweep
  size_t number = 0;
  std::string price_id;
};

/// Builds a result file. Call it from one thread at a time.
class ResultWriter {
 public:
  ResultWriter(const std::filesystem::path& path, Provenance provenance);
  ResultWriter(const ResultWriter&) = delete;
  ResultWriter& operator=(const ResultWriter&) = delete;
  ~ResultWriter();

  /// Copies one set of samples, once, for all the points that share it.
  void add(const SampleSource& source, const SampleShape& shape, std::span<const PointEntry> points);
  /// Adds a point of serve, with its results.
  void add(const ServedSource& source, const PointRow& point, size_t number);
  /// For a part, which needs no summary.
  void close();
  /// Writes the summaries and closes the file.
  void finish(std::span<const PointRow> points, std::span<const PointRow> baseline_points,
              std::span<const Note> notes);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace moecarlo
