#pragma once

#include "sim/engine/layer.hpp"

namespace moecarlo {

/// Is called between pieces of work, on any thread, and may throw to end it.
using Poll = std::function<void()>;

/// The main model's scored steps, any of them in any order, as an Engine draws them. Calls use the current oneTBB
/// arena, and must not overlap. Arrays are dense, and already checked.
class StepSource {
 public:
  /// The scenario must outlive it.
  explicit StepSource(const Scenario& scenario);
  StepSource(const StepSource&) = delete;
  StepSource& operator=(const StepSource&) = delete;
  ~StepSource() = default;

  /// Fills [step, layer, expert], from scored step `start`.
  void counts(int64_t start, std::span<int32_t> counts, const Poll& poll);
  /// Fills [step, layer, slot], under a placement [layer, slot].
  void slot_visits(std::span<const int32_t> placement, int64_t start, std::span<int32_t> visits, const Poll& poll);
  /// Fills [layer, slot] by the scenario's policy, from loads [step, layer, expert]. Without loads it gives the
  /// scenario's own first plan.
  void place(std::span<const double> loads, std::span<int32_t> placement, const Poll& poll);

 private:
  /// Sets a row for each value of the last axis.
  using Draw = std::function<void(int layer, std::span<const int64_t> steps, std::vector<Counts>& rows)>;

  void for_each_layer(const Poll& poll, const std::function<void(int)>& body) const;
  void fill(int64_t start, int width, std::span<int32_t> out, const Poll& poll, const Draw& draw) const;
  LayerTraffic& traffic(int layer);
  Layer& planned_layer(int layer, int64_t scored_step);
  void sum_slots(int layer, std::span<const int64_t> steps, std::vector<Counts>& rows);

  const Scenario* scenario_;
  Scenario unplanned_;  ///< the same with a placement that is free to make, and never changes
  // By layer, each made when it is first needed.
  std::vector<std::unique_ptr<LayerTraffic>> traffic_;
  std::vector<std::unique_ptr<Layer>> planned_;
  std::vector<std::unique_ptr<Layer>> imposed_;
};

/// Sets one stage's part of a block from its steps' visits [step, layer, slot], with no plans.
void tally_visits(const Scenario& scenario, std::span<const int32_t> visits, StageSamples& samples);

}  // namespace moecarlo
