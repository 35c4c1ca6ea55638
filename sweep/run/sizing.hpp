#pragma once

#include "sweep/run/load_trials.hpp"
#include "sweep/run/servers.hpp"

namespace moecarlo {

struct Sizing {
  /// The best of each kind, best first. Each has the rate of a cell that it was confirmed at.
  std::vector<Trial> best;
  std::string why_none;
};

/// Runs on the current oneTBB arena. The question and the options must outlive the result.
Sizing find_sizes(const SizeQuestion& question, ServerMaker& maker, Inputs& inputs,
                  const SimulationOptions& options);

}  // namespace moecarlo
