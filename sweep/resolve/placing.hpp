#pragma once

#include "io/keys/settings.hpp"
#include "sweep/resolve/inputs.hpp"
#include "sweep/resolve/point.hpp"

namespace moecarlo {

/// What `place` is asked for.
struct Placing {
  Point point;
  Point linear;  ///< the same with no balancer
  const PlacementFormat* format = nullptr;
  LayerNumbers layers;
};
/// The sweep must be one point, for an engine that loads placements. Its policy is `refined` unless a key says
/// otherwise.
Placing resolve_placing(Sweep sweep, Inputs& inputs);

}  // namespace moecarlo
