#pragma once

#include "io/store/reader.hpp"
#include "sweep/run/sample_set.hpp"
#include "sweep/run/watch.hpp"

namespace moecarlo {

struct Execution {
  int threads = 1;
  Watch watch;
  /// Result files to take samples from. Only what none of them holds is sampled.
  std::vector<const ResultReader*> sources;
  bool never_resample = false;  ///< take stored samples even if they give only upper bounds, or are outdated
  std::vector<std::vector<LayerResult>>* by_layer = nullptr;

  std::filesystem::path output;  ///< empty to store nothing
  Provenance provenance;         ///< its documents are filled in
  std::vector<std::filesystem::path> other_inputs;
  bool force = false;    ///< the output may lose what it holds
  bool dry_run = false;  ///< check everything, and do nothing
};

struct Outcome {
  std::vector<bool> sampled;  ///< by point: neither the sources, the output nor its parts held its samples
  size_t baseline_sets_sampled = 0;
  int64_t resumed_steps = 0;  ///< that an interrupted run had sampled of points that it did not finish
  /// After a dry run: each set's first point bears what sampling and storing the set will take.
  struct Cost {
    double seconds = 0;
    double bytes = 0;
  };
  std::vector<Cost> costs = {};  ///< by point
  Cost total = {};               ///< with the baselines' measurements
};

/// Gives every point its results. With an output, it resumes from what is there and in its parts, and
/// publishes the new file by rename.
Outcome execute(SweepPoints& sweep, Inputs& inputs, Execution how);

}  // namespace moecarlo
