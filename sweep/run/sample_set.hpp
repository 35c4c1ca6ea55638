#pragma once

#include <atomic>

#include "analysis/statistics/summary.hpp"
#include "io/store/part.hpp"
#include "io/store/writer.hpp"
#include "sweep/run/study.hpp"

namespace moecarlo {

/// One layer's share of a point's results.
struct LayerResult {
  int stage = 0;
  int layer = 0;  ///< the model's own number
  Imbalance imbalance;
  Times times;
};

/// What the threads of a run share, and what a progress bar reads.
struct Progress {
  std::atomic<int64_t> done = 0;  ///< in nanoseconds of estimated work
  std::atomic<int64_t> total = 0;
  std::atomic<bool> stop = false;  ///< set by the first failure, to end the other work soon
};

/// Thrown in work that `Progress::stop` cut short.
struct Stopped : std::exception {};

/// The points that share one set of samples.
struct SampleSet {
  struct Member {
    Point* point = nullptr;
    bool is_baseline = false;
    size_t number = 0;
  };
  std::vector<Member> members;

  [[nodiscard]] const Row& keys() const { return members.front().point->row; }
  [[nodiscard]] const std::string& id() const { return members.front().point->samples_id; }
  [[nodiscard]] std::vector<PointEntry> entries() const;
};

/// In order of first appearance.
std::vector<SampleSet> find_sample_sets(Study& study);

struct SetOptions {
  const SampleSource* stored = nullptr;                       ///< read these samples, and sample nothing
  Part* part = nullptr;                                       ///< store the samples and prices here
  std::vector<std::vector<LayerResult>>* by_layer = nullptr;  ///< by the study's point
  std::function<void(int)> on_steps;                          ///< told of each block's steps; may throw
};

/// Samples or reads the set, prices it for each member, and fills their results but for the whole step.
void evaluate_set(const SampleSet& set, Inputs& inputs, const SetOptions& options);

/// Names a point's layer times: a hash of the numbers that give them.
std::string price_id_of(const Row& row);

}  // namespace moecarlo
