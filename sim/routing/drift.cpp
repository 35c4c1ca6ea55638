#include "sim/routing/drift.hpp"

#include <cmath>

#include "sim/simd/weight_kernels.hpp"

namespace moecarlo {
namespace {

// 2^48 blocks are so many time constants that the two ends are independent.
constexpr unsigned kDepth = 48;

}  // namespace

DriftPaths::DriftPaths(StreamKey key, int experts, double time_constant_steps)
    : key_(key), experts_(experts), decay_per_block_(kDriftBlock / time_constant_steps), knots_(kDepth + 2) {
  draw(knots_[0], 0, 1);
  draw(knots_[1], int64_t{1} << kDepth, 1);
}

void DriftPaths::draw(Knot& knot, int64_t block, double deviation) const {
  knot.block = block;
  knot.value.resize(experts_);
  draw_normals(key_.then(block), deviation, knot.value);
}

const std::vector<double>& DriftPaths::at(int64_t block) {
  const Knot* low = knots_.data();
  const Knot* high = &knots_[1];
  for (size_t depth = 2; low->block != block; ++depth) {
    Knot& middle = knots_[depth];
    const int64_t half = (high->block - low->block) / 2;
    if (middle.block != low->block + half) {
      const double decay = decay_per_block_ * static_cast<double>(half);
      const double pull = std::exp(-decay) / (1 + std::exp(-2 * decay));
      draw(middle, low->block + half, std::sqrt(std::tanh(decay)));
      for (int e = 0; e < experts_; ++e) middle.value[e] += pull * (low->value[e] + high->value[e]);
    }
    (block < middle.block ? high : low) = &middle;
  }
  return low->value;
}

}  // namespace moecarlo
