#pragma once

#include <Eigen/Core>

#include "analysis/points/step.hpp"

namespace moecarlo {

/// A bound below the `expert_ms` of every placement and dispatch rule, as a mean over the first scored steps of
/// `loaded`, which is the spec's scenario with its traffic. Unknown without times, and under forced balance.
double bound_on_expert_ms(const Spec& spec, const Scenario& loaded);

/// Closed forms below the sampled times of any width, batch, placement and rule on one traffic.
class LeastTimes {
 public:
  /// Takes the popularity of a scenario with its traffic.
  explicit LeastTimes(const Scenario& loaded);
  /// For a spec with that model and traffic.
  [[nodiscard]] MoeTimes of(const Spec& spec) const;

 private:
  /// By stage and layer: for each expert, the logarithm of the chance that a token does not pick it.
  std::vector<std::vector<Eigen::ArrayXd>> log_misses_;
};

}  // namespace moecarlo
