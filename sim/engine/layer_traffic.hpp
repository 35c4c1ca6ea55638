#pragma once

#include <optional>

#include "sim/engine/scenario.hpp"
#include "sim/routing/drift.hpp"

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

  /// Steps of one epoch have the same popularity.
  [[nodiscard]] int64_t epoch(int64_t step) const { return drift_ ? drift_block(step) : 0; }
  /// Without drift, this changes nothing and any number of threads may call it.
  const Sampler& sampler_at(int64_t step);
  [[nodiscard]] StreamKey key() const { return key_; }

 private:
  struct Routing {
    std::vector<double> popularity;
    Weights weights;
  };
  [[nodiscard]] std::shared_ptr<const Routing> find_routing(const Traffic* recorded) const;
  [[nodiscard]] Routing synthesise(StreamKey key) const;
  [[nodiscard]] std::vector<double> drifted(int64_t step, double deviation);

  const Scenario* scenario_;
  const Stage* stage_;
  int layer_;
  StreamKey place_;
  StreamKey key_;
  Router router_;
  Demand demand_;
  const SamplerKind* kind_;
  std::shared_ptr<const Routing> routing_;
  std::span<const double> loads_;
  std::optional<DriftPaths> drift_;
  std::unique_ptr<Sampler> sampler_;
  int64_t sampler_epoch_ = 0;
};

}  // namespace moecarlo
