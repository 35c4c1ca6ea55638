#pragma once

#include "sim/engine/block.hpp"
#include "sim/engine/scenario.hpp"

namespace moecarlo {

/// Under a rule that deals, the standard deviation of the main model's max/mean from one deal to another. It is an
/// estimate, good to about a fifth, from the plan and the popularity in the first block's `samples`. Unknown if
/// nothing is dealt, or if the run averages over the deals of many plans.
double deal_deviation(const Scenario& scenario, const StageSamples& samples);

}  // namespace moecarlo
