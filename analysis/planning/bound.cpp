#include "analysis/planning/bound.hpp"

#include "analysis/cost/bound.hpp"
#include "sim/engine/layer_traffic.hpp"

namespace moecarlo {

namespace {

/// The experts that so many independent tokens visit, on average. Drift spreads their popularity further, and so
/// leaves more of them out.
double expected_touched(const Eigen::ArrayXd& log_miss, double tokens, double drift) {
  if (drift == 0) return (1 - (tokens * log_miss).exp()).sum();
  // Gauss-Hermite quadrature over the normal wander of log-popularity: deviations, and their weights.
  constexpr std::array<std::array<double, 2>, 5> kNodes{
      {{-2.85697, 0.011257}, {-1.35563, 0.222076}, {0, 0.533333}, {1.35563, 0.222076}, {2.85697, 0.011257}}};
  // A run sees only a few of the drift's time constants, so its mean strays from this one.
  constexpr double kLuck = 0.9;
  double touched = 0;
  for (const auto& [deviation, weight] : kNodes)
    touched += weight * expected_touched(log_miss, tokens * std::exp(drift * (deviation - drift / 2)), 0);
  return kLuck * touched;
}

}  // namespace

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
      const double touched = expected_touched(log_miss, independent, scenario.drifts(stage) ? scenario.drift : 0);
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
