#include "sim/engine/layer_traffic.hpp"

#include <cmath>

#include "sim/error.hpp"
#include "sim/memo.hpp"
#include "sim/routing/fit.hpp"

namespace moecarlo {
namespace {

/// Tokens pick slots, and the experts that cost nothing keep their share of the picks.
Router slot_router(const Stage& stage) {
  const double choices = static_cast<double>(stage.cluster.slots) * stage.choices().experts / stage.router.experts;
  return {static_cast<int>(std::lround(choices)), stage.router.top_k};
}

}  // namespace

LayerTraffic::LayerTraffic(const Scenario& scenario, int stage, int layer, Detail needed, const Traffic* recorded)
    : scenario_(&scenario),
      stage_(&scenario.stages[stage]),
      layer_(layer),
      place_(StreamKey{}.then(stage).then(layer)),
      key_(StreamKey::of(scenario.seed, recorded != nullptr ? Purpose::kPlanning : Purpose::kRouting)
               .then(static_cast<int64_t>(place_.value))),
      router_(stage_->routing->source == Source::kSlots ? slot_router(*stage_) : stage_->choices().simplified()),
      demand_{stage_->cluster.gpus, stage_->batches[layer], scenario.request_correlation},
      kind_(scenario.sampler != nullptr ? scenario.sampler : &automatic_sampler(router_, demand_, needed)) {
  const bool served = recorded == nullptr;
  if (served && stage_->routing->needs_traffic()) recorded = stage_->traffic.get();
  if (served && stage_->routing->source == Source::kReplay) {
    routing_ = std::make_shared<Routing>(Routing{capped_popularity(recorded->counts_of(layer), router_.top_k), {}});
    key_ = StreamKey::of(scenario.seed, Purpose::kReplay);
    sampler_ = replay_sampler(*recorded, layer, demand_, scenario.window);
  } else {
    routing_ = find_routing(recorded);
    if (served && scenario.drifts(*stage_)) {
      drift_.emplace(StreamKey::of(scenario.seed, Purpose::kDrift).then(static_cast<int64_t>(place_.value)),
                     router_.experts, scenario.drift_steps);
    } else if (stage_->routing->source != Source::kEven) {
      sampler_ = kind_->make(routing_->weights, demand_);
    }
  }
  loads_ = recorded != nullptr ? recorded->counts_of(layer) : routing_->popularity;
}

std::shared_ptr<const LayerTraffic::Routing> LayerTraffic::find_routing(const Traffic* recorded) const {
  static Memo<Routing> fitted(size_t{4} << 20U);
  const size_t bytes = 24 * router_.experts + 256;
  StreamKey key =
      StreamKey{}.then(router_.experts).then(router_.top_k).then(router_.groups).then(router_.groups_kept);
  if (recorded != nullptr) {
    const auto fit = [&] {
      auto popularity = capped_popularity(recorded->counts_of(layer_), router_.top_k);
      auto weights = fit_weights(router_, popularity);
      if (!weights) {
        refuse(
            "the traffic of layer {} cannot come from a router that keeps {} of {} groups; check the model, or "
            "sample "
            "without the limit with groups = 1",
            stage_->layer_numbers[layer_], router_.groups_kept, router_.groups);
      }
      return Routing{std::move(popularity), std::move(*weights)};
    };
    return fitted.get(hashed(key, recorded->counts_of(layer_)), fit, bytes);
  }
  const auto draws =
      StreamKey::of(scenario_->popularity_seed, Purpose::kPopularity).then(static_cast<int64_t>(place_.value));
  if (stage_->routing->draw != nullptr) {
    key = hashed(key.then(stage_->routing - routing_models().data()), std::span(&scenario_->skew, 1))
              .then(static_cast<int64_t>(draws.value));
  }
  return fitted.get(
      key, [&] { return synthesise(draws); }, bytes);
}

LayerTraffic::Routing LayerTraffic::synthesise(StreamKey key) const {
  constexpr int kDraws = 1000;
  Stream stream(key);
  for (int attempt = 0; attempt < kDraws; ++attempt) {
    const auto loads = stage_->routing->draw != nullptr
                           ? stage_->routing->draw(router_.experts, scenario_->skew, stream)
                           : std::vector<double>(router_.experts, 1);
    auto popularity = capped_popularity(loads, router_.top_k);
    if (auto weights = fit_weights(router_, popularity)) return {std::move(popularity), std::move(*weights)};
  }
  refuse(
      "skew = {}: none of {} popularities drawn could come from a router that keeps {} of {} groups; lower the "
      "skew",
      scenario_->skew, kDraws, router_.groups_kept, router_.groups);
}

std::vector<double> LayerTraffic::drifted(int64_t step, double deviation) {
  std::vector<double> loads = routing_->popularity;
  const auto& paths = drift_->at(drift_block(step));
  for (size_t expert = 0; expert < loads.size(); ++expert) loads[expert] *= std::exp(deviation * paths[expert]);
  return capped_popularity(loads, router_.top_k);
}

std::vector<double> LayerTraffic::popularity_at(int64_t step) {
  return drift_ ? drifted(step, scenario_->drift) : routing_->popularity;
}

const Sampler& LayerTraffic::sampler_at(int64_t step) {
  constexpr int kHalvings = 6;
  if (sampler_ && sampler_epoch_ == epoch(step)) return *sampler_;
  // Drift can lead where the group limit forbids. That block's drift is then halved until it is allowed.
  std::optional<Weights> weights;
  for (int halvings = 0; !weights && halvings < kHalvings; ++halvings) {
    weights = fit_weights(router_, drifted(step, std::ldexp(scenario_->drift, -halvings)));
  }
  sampler_ = kind_->make(weights ? *weights : routing_->weights, demand_);
  sampler_epoch_ = epoch(step);
  return *sampler_;
}

}  // namespace moecarlo
