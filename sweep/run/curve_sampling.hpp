#pragma once

#include <stop_token>

#include "analysis/points/spec.hpp"

namespace moecarlo {

struct SampledCurves {
  std::vector<ExpertCurve> by_stage;
  double max_moved_slots = 0;  ///< in a rebalance: each layer's most on one GPU, summed
};

/// The experts' time in units of one row's arithmetic, which no serving factor changes.
GpuTime unit_price(const Spec& spec);

/// Samples the scenario, which has its traffic, at a series of batches. A placement that is made once is the
/// scenario's own at all of them. It runs on the current oneTBB arena.
SampledCurves sample_curves(const Spec& spec, Scenario loaded, const std::stop_token& cancel);

}  // namespace moecarlo
