#pragma once

#include "analysis/statistics/estimate.hpp"
#include "sweep/resolve/inputs.hpp"

// From resolved keys to what the engine needs.
namespace moecarlo {

Router router_of(const Row& row);
/// The slot total for the main model's or the drafter's `experts`.
int64_t slots_of(const Row& row, Field experts);

/// All but the contents of input files, which is enough to read and price stored samples.
Scenario outline_scenario(const Row& row);
Scenario make_scenario(const Row& row, Inputs& inputs);

Dependence dependence_of(const Scenario& scenario);

}  // namespace moecarlo
