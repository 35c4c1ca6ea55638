#include "analysis/planning/bound.hpp"

#include "analysis/cost/bound.hpp"
#include "sim/engine/layer_traffic.hpp"

namespace moecarlo {

double bound_on_expert_ms(const Spec& spec, const Scenario& loaded) {
  constexpr int64_t kMostSteps = 1024;
  if (!has_times(spec) || loaded.main().routing->is_forced()) return kUnknown;
  const auto prices = stage_prices(spec);
  const int64_t steps = std::min(loaded.steps, kMostSteps);
  std::vector<Counts> rows;
  double total_ms = 0;
  for (int stage = 0; stage < std::ssize(prices); ++stage) {
    for (int layer = 0; layer < loaded.stages[stage].layers(); ++layer) {
      LayerTraffic traffic(loaded, stage, layer, Detail::kCounts);
      for (int64_t first = 0; first < steps; first += kLanes) {
        std::vector<int64_t> lanes;
        for (int64_t step = first; step < std::min(steps, first + kLanes); ++step)
          lanes.push_back(step * loaded.stride);
        traffic.draw_counts(traffic.key(), lanes, rows);
        Counts visits{};
        Counts touched{};
        for (const Counts& row : std::span(rows).first(loaded.stages[stage].router.experts)) {
          add_row(visits, row);
          for (int lane = 0; lane < kLanes; ++lane) touched[lane] += row[lane] > 0 ? 1 : 0;
        }
        for (size_t lane = 0; lane < lanes.size(); ++lane)
          total_ms += least_layer_ms(prices[stage].experts, spec.serving.step.speeds, loaded.gpus(), visits[lane],
                                     touched[lane]);
      }
    }
  }
  return total_ms / static_cast<double>(steps);
}

LeastTimes::LeastTimes(const Scenario& loaded) {
  constexpr double kNearlyCertain = 1 - 1e-12;
  for (int index = 0; index < std::ssize(loaded.stages); ++index) {
    const Stage& stage = loaded.stages[index];
    auto& layers = log_misses_.emplace_back();
    for (int layer = 0; layer < stage.layers(); ++layer) {
      const int experts = stage.router.experts;
      Eigen::ArrayXd popularity = Eigen::ArrayXd::Constant(experts, stage.visits_per_token() / experts);
      if (!stage.routing->is_forced()) {
        const LayerTraffic traffic(loaded, index, layer, Detail::kCounts);
        popularity = Eigen::Map<const Eigen::ArrayXd>(traffic.base_popularity().data(), experts);
      }
      layers.emplace_back((-popularity.min(kNearlyCertain)).log1p());
    }
  }
}

MoeTimes LeastTimes::of(const Spec& spec) const {
  const Scenario& scenario = spec.scenario;
  const auto prices = stage_prices(spec);
  MoeTimes times;
  times.expert_ms = times.exchange_ms = 0;
  for (size_t index = 0; index < prices.size(); ++index) {
    const Stage& stage = scenario.stages[index];
    for (int layer = 0; layer < stage.layers(); ++layer) {
      const Demand demand = scenario.demand(stage, layer);
      const Eigen::ArrayXd& log_miss = log_misses_[index][layer];
      // Each request brings at least one token that picks on its own.
      const auto independent = static_cast<double>(demand.correlated() ? demand.requests() : demand.tokens());
      const double touched = (1 - (independent * log_miss).exp()).sum();
      const double visits = demand.tokens() * (1 - log_miss.exp()).sum();
      const GpuTime& price = prices[index].experts;
      const double layer_ms =
          price.latency + shared_work_ms(price, spec.serving.step.speeds, scenario.gpus(), visits, touched);
      times.expert_ms += layer_ms;
      times.exchange_ms += prices[index].exchange.ms(visits / scenario.gpus(), visits / scenario.gpus(), layer_ms);
    }
  }
  return times;
}

}  // namespace moecarlo
