#pragma once

#include "analysis/serving/load.hpp"
#include "analysis/serving/service.hpp"
#include "io/config/keys/settings.hpp"
#include "sweep/resolve/inputs.hpp"
#include "sweep/resolve/point.hpp"

// What `serve` resolves its keys to.
namespace moecarlo {

struct PoolPlan {
  PoolRole role = PoolRole::kBoth;
  Point point;    ///< for its steps of decode, or in a prefill pool its only kind
  Point prompts;  ///< for its steps with a prompt
  int instances = 1;
  Scheduling scheduling;
  CacheSize cache;
  double least_prompt_step_ms = 0;
  std::string misfit;  ///< why some request can never be served; empty if all can

  [[nodiscard]] Layout layout() const { return point.spec.layout; }
  [[nodiscard]] int gpus() const { return instances * layout().gpus(); }
  [[nodiscard]] std::string_view prefix() const {
    return role == PoolRole::kBoth ? "" : role == PoolRole::kDecode ? kDecodePrefix : kPrefillPrefix;
  }
  [[nodiscard]] std::pair<double, double> band() const { return point.spec.serving.time.band(layout()); }
  [[nodiscard]] Launch launch() const;
};

struct ServePoint {
  PointRow keys;                ///< its `samples_id` is a hash of all that decides the results
  std::vector<PoolPlan> pools;  ///< the one that decodes first
  Load load;
  Targets targets;
  std::optional<int64_t> concurrency;
  double overhead_ms = 0;
  double cached_input_share = 0;
  bool wants_ranges = true;
  std::pair<double, double> ttft_range;
  double longest_context = 0;

  [[nodiscard]] int gpus() const { return pools.front().gpus() + (pools.size() > 1 ? pools.back().gpus() : 0); }
  [[nodiscard]] const ServingEngine& engine() const { return *pools.front().point.engine; }
};

/// Whether the keys give a layout to a pool by its prefix, or with an empty prefix whether they give one bare.
bool has_layout(const Row& keys, std::string_view prefix);
ServePoint resolve_serving(const Row& given, Inputs& inputs);
/// Every point of the sweep, in order. Refuses a request that can never be served.
std::vector<ServePoint> expand_serving(const Sweep& sweep, Inputs& inputs);

}  // namespace moecarlo
