#pragma once

#include "sweep/resolve/inputs.hpp"

namespace moecarlo {

/// Under `time_model = kernels`, fills and checks that model's keys. Otherwise it clears those that were not given,
/// so that a point's id holds only what decides it. The model's and the hardware's keys must be filled.
void resolve_kernel_keys(PointRow& point, Inputs& inputs);
/// Asks for the shapes that the kernel model lacks, where nothing else gives the rest of the step.
void require_backbone(const PointRow& point);

}  // namespace moecarlo
