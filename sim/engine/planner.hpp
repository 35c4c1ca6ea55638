#pragma once

#include "sim/dispatch/by_token.hpp"
#include "sim/engine/layer_traffic.hpp"
#include "sim/placement/moves.hpp"

namespace moecarlo {

/// A placement in force.
struct Plan {
  SlotLayout layout;
  double planned_max_over_mean = 1;
  Moves moves;
};

/// One layer's balancer. Plan n comes into force at step n x interval, and sees only earlier steps.
class Planner {
 public:
  /// Keeps a reference to `served`, the layer's traffic.
  Planner(const Scenario& scenario, int stage, int layer, LayerTraffic& served);

  /// Numbers must not fall. A plan that no scored step uses is made only if it comes just before one that is, to
  /// count the moves between the two.
  const Plan& plan(int64_t number);
  /// Carries on from a plan that an earlier run made.
  void restore(int64_t number, Placement placement);

  /// What a policy is shown, as in PlanInput.
  struct View {
    std::vector<double> loads;
    std::vector<float> step_loads;
    int64_t steps = 0;  ///< that have been added
  };
  [[nodiscard]] Placement place(const View& view) const;

 private:
  View look(int64_t number);
  void observe(LayerTraffic& traffic, int64_t number, View& view) const;
  void make(int64_t number);

  const Scenario* scenario_;
  const Stage* stage_;
  int stage_index_;
  int layer_;
  LayerTraffic* served_;
  std::optional<LayerTraffic> counted_;  ///< the same traffic by the fastest sampler, if dispatch forces a slow one
  std::optional<Plan> plan_;
  int64_t number_ = -1;
};

}  // namespace moecarlo
