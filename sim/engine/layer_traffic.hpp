#pragma once

#include <mutex>
#include <optional>

#include "sim/engine/scenario.hpp"
#include "sim/routing/drifting_weights.hpp"
#include "sim/samplers/counts.hpp"

namespace moecarlo {

/// The tokens that reach one layer, at any step. Nothing here knows of placement.
class LayerTraffic {
 public:
  /// With `recorded`, that traffic's popularity stands in for the stage's, and does not drift.
  LayerTraffic(const Scenario& scenario, int stage, int layer, Detail needed, const Traffic* recorded = nullptr);

  /// The loads before drift: the recorded counts, or else the popularity.
  [[nodiscard]] std::span<const double> base_loads() const { return loads_; }
  [[nodiscard]] const std::vector<double>& base_popularity() const { return routing_->popularity; }
  std::vector<double> popularity_at(int64_t step);

  [[nodiscard]] StreamKey key() const { return key_; }
  [[nodiscard]] const Demand& demand() const { return demand_; }
  [[nodiscard]] bool drifts() const { return drift_.has_value(); }
  /// Before drift. Null if tokens are replayed.
  [[nodiscard]] const Weights* base_weights() const { return kind_ != nullptr ? &routing_->weights : nullptr; }

  // Without drift, the functions below change nothing, and any number of threads may call them. Each takes at most
  // kLanes steps.

  /// Null without drift.
  const LaneWeights* weights_at(std::span<const int64_t> steps);
  /// As Sampler::draw_counts. With `frozen_at`, every step has the popularity of that one.
  void draw_counts(StreamKey key, std::span<const int64_t> steps, std::vector<Counts>& rows,
                   std::optional<int64_t> frozen_at = {});
  /// Shows `use` each run of steps that have one popularity, as its first lane and its length, with a sampler for
  /// it.
  void for_each_sampler(std::span<const int64_t> steps, const std::function<void(const Sampler&, int, int)>& use);

  /// Draws any number of consecutive steps, and shows `use` the experts' rows with the step of each lane,
  /// counting from `first`; one outside the window is to be passed over. With `summed`, a lane may hold the sum of
  /// several steps.
  void draw_window(int64_t first, int64_t steps, bool summed,
                   const std::function<void(std::span<const Counts>, std::span<const int64_t>)>& use);

 private:
  [[nodiscard]] std::shared_ptr<const Routing> find_routing(const Traffic* recorded) const;
  [[nodiscard]] Routing synthesise(StreamKey key) const;
  [[nodiscard]] const Sampler& steady_sampler();

  const Scenario* scenario_;
  const Stage* stage_;
  int layer_;
  StreamKey place_;
  StreamKey key_;
  Router router_;
  Demand demand_;
  const SamplerKind* kind_;  ///< null under replay
  std::shared_ptr<const Routing> routing_;
  std::span<const double> loads_;
  std::optional<DriftingWeights> drift_;
  std::optional<CountSampler> by_lane_;  ///< under drift, unless the keys name another sampler
  std::unique_ptr<Sampler> sampler_;     ///< made when it is first needed; under drift, for one block
  int64_t sampler_block_ = 0;
  Weights block_weights_;
  std::once_flag sampler_made_;
};

}  // namespace moecarlo
