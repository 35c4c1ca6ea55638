#pragma once

#include <functional>
#include <span>
#include <vector>

#include "analysis/unknown.hpp"

// Fitting a server's speed to measured runs.
namespace moecarlo {

/// Of one run, measured or simulated. Any may be unknown.
struct RunFigures {
  double tpot_ms = kUnknown;
  double ttft_ms = kUnknown;
  double output_per_gpu = kUnknown;
};

/// How a server differs from the model. The first three multiply what it would otherwise have.
struct ServerFactors {
  double floor = 1;   ///< of decode
  double work = 1;    ///< of decode
  double prompt = 1;  ///< all of a step with a prompt
  double overhead_ms = 0;
};

/// Each run's figures under each of the factors, as [factors][run].
using RunPredictor = std::function<std::vector<std::vector<RunFigures>>(std::span<const ServerFactors>)>;

/// Gauss-Newton on the logarithms of the figures. Weak pulls keep the factors alike where the runs cannot tell them
/// apart. The overhead comes from the run with the soonest first token, where no queue hides it.
ServerFactors fit_server_factors(std::span<const RunFigures> measured, double usual_overhead_ms,
                                 const RunPredictor& predict);

}  // namespace moecarlo
