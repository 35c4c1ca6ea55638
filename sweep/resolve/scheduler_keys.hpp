#pragma once

#include "sweep/resolve/serve_point.hpp"

namespace moecarlo {

/// What the default limits of a scheduler allow for.
struct ExpectedLoad {
  double longest_prompt = 0;
  double mean_context = 0;
  double concurrency = INFINITY;
};

/// A pool's scheduler, from its keys and its engine's defaults, which it fills in. The pool has its point and
/// cache.
Scheduling resolve_scheduling(Row& keys, const PoolPlan& pool, const ExpectedLoad& load);

}  // namespace moecarlo
