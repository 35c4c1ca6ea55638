#pragma once

#include <span>
#include <vector>

namespace moecarlo {

/// A point to choose from. More is better in both.
struct Candidate {
  double speed = 0;
  double throughput = 0;
  int gpus = 1;
};

struct Ranked {
  size_t index = 0;
  bool pareto = false;  ///< no other is at least as good in both and better in one
};

/// Highest throughput first; ties go to the narrower group.
std::vector<Ranked> rank(std::span<const Candidate> candidates);

}  // namespace moecarlo
