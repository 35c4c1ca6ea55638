#pragma once

#include "sweep/resolve/inputs.hpp"
#include "sweep/resolve/point.hpp"

namespace moecarlo {

/// A point with ever fewer causes of imbalance. Each is the next one with one cause taken away.
struct CauseStages {
  Point balanced;
  Point independent;  ///< independent tokens pick slots uniformly
  Point correlated;   ///< those of a request pick alike
  Point planned;      ///< the real popularity, under a plan that knows it
  Point stale;        ///< the plan that the keys really give
  Point dispatched;   ///< the keys' dispatch rule, and no longer `random`
  Point whole;        ///< the point itself, which differs from the last only under replay
};
CauseStages take_causes_away(const Point& point, Inputs& inputs);

}  // namespace moecarlo
