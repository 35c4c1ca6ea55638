#pragma once

#include "sweep/resolve/designs.hpp"

namespace moecarlo {

/// A large fleet is copies of a cell of at most so many GPUs, and only the cell is simulated.
inline constexpr int kMostCellGpus = 96;

/// A design with its instances, and the load that it is thought to hold.
struct Proposal {
  Design design;
  std::vector<int> instances;  ///< of each pool in a cell
  int cells = 1;
  double rate = 0;  ///< of a cell

  [[nodiscard]] int cell_gpus() const {
    int gpus = 0;
    for (size_t pool = 0; pool < instances.size(); ++pool)
      gpus += instances[pool] * design.point.pools[pool].layout().gpus();
    return gpus;
  }
};

/// The higher the better: the load on the GPUs at hand, or the fewest GPUs for the demand; then the load for each.
std::pair<double, double> merit_of(const Proposal& proposal, const SizeQuestion& question);

struct Shortlist {
  std::vector<Proposal> proposals;  ///< a few of each kind
  std::string why_none;
};
/// By closed forms.
Shortlist shortlist(const SizeQuestion& question, Inputs& inputs);

}  // namespace moecarlo
