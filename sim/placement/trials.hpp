#pragma once

#include "sim/placement/placement.hpp"

namespace moecarlo {

/// The candidate with the least mean `time` on trial steps, drawn with the true batches, correlation and rule, from
/// streams that no run scores. The first is the search's own favourite, so another must beat it by more than the
/// trials' noise. `effort` multiplies the most steps that are spent on near ties.
Placement best_on_trials(const PlanInput& input, const GroupTime& time, std::vector<Placement> candidates,
                         int effort);

}  // namespace moecarlo
