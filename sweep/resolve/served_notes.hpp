#pragma once

#include "sweep/resolve/serve_point.hpp"

namespace moecarlo {

/// What the keys of a simulation assume.
void note_serving_keys(const ServePoint& point, Notes& notes);
/// What its results warn of.
void note_served(const PointRow& point, Notes& notes);

}  // namespace moecarlo
