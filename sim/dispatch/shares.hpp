#pragma once

#include "sim/dispatch/dispatch.hpp"

namespace moecarlo {

/// The shares of an expert's visits that its copies can expect, before any deal is known.
struct Shares {
  std::vector<double> by_copy;
  double deal_variance = 0;  ///< of each share, from one deal to another
};

class ShareModel {
 public:
  /// Keeps references to all three.
  ShareModel(const DispatchRule& rule, const Cluster& cluster, const Demand& demand);

  /// For an expert in these slots, which ascend. It stays valid until the next call.
  const Shares& of(std::span<const int32_t> slots);

 private:
  void find_by_number(std::span<const int32_t> slots, Shares& shares) const;
  void find_by_nearness(std::span<const int32_t> slots, Shares& shares) const;

  const DispatchRule* rule_;
  const Cluster* cluster_;
  const Demand* demand_;
  std::vector<double> before_;  ///< the share of the tokens on the GPUs before each, and then 1
  std::vector<Shares> by_copies_;
};

}  // namespace moecarlo
