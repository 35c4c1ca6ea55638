#pragma once

#include "sim/dispatch/slot_layout.hpp"

namespace moecarlo {

/// Copies that a GPU must fetch, because it did not hold them before.
struct Moves {
  int32_t total = 0;
  int32_t most = 0;  ///< on one GPU
};
Moves count_moves(const Cluster& cluster, const Placement& before, const Placement& after);

/// Renumbers the GPUs of `next`, and the slots within each, so that much of `before` stays where it is. GPUs move
/// in whole blocks of `block_gpus`, and within them.
Placement align_with(const Cluster& cluster, const Placement& before, const Placement& next, int block_gpus);

}  // namespace moecarlo
