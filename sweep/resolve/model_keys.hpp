#pragma once

#include "sweep/resolve/inputs.hpp"

namespace moecarlo {

/// Fills the time keys that describe the model: from its file, and from each other.
void resolve_model_keys(PointRow& point, Inputs& inputs);

}  // namespace moecarlo
