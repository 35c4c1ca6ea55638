#pragma once

#include "sim/engine/scenario.hpp"

// Rough costs of a run, before it starts.
namespace moecarlo {

/// The steps that a set is likely to take, which under `target_se` is less than its cap.
double expected_steps(const Scenario& scenario);

/// One thread's seconds to sample a set, on the workstation whose benchmarks gave the constants.
double nominal_seconds(const Scenario& scenario);
/// Its seconds to make a point's objects in HDF5, which one thread does while the others sample.
inline constexpr double kNominalSecondsToStore = 2e-3;
/// How many times slower than that workstation this machine is, from a few milliseconds of sampling.
double machine_slowness();

struct StoredBytes {
  double samples = 0;    ///< once for a set
  double per_point = 0;  ///< prices and attributes
  double overhead = 0;   ///< HDF5's own, once for a set
};
StoredBytes expected_bytes(const Scenario& scenario);

}  // namespace moecarlo
