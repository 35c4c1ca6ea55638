#include "analysis/statistics/deals.hpp"

#include <Eigen/Core>
#include <boost/random/normal_distribution.hpp>

#include "analysis/statistics/uniform.hpp"
#include "analysis/unknown.hpp"

namespace moecarlo {
namespace {

// Layers are dealt independently, so a model of many needs few deals of each.
constexpr int kDealsInAll = 256;
constexpr int kLeastDeals = 6;
constexpr int kTrialStepsPerDeal = 16;

/// The visits that each GPU expects under a fresh deal.
Eigen::ArrayXd dealt_loads(const DispatchRule& rule, const SlotLayout& layout, std::span<const double> popularity,
                           const Demand& demand, Stream& stream) {
  const Cluster& cluster = layout.cluster;
  Eigen::ArrayXd loads = Eigen::ArrayXd::Zero(cluster.gpus);
  const double tokens = demand.tokens();
  std::vector<int32_t> copy(cluster.gpus);
  for (int expert = 0; expert < layout.experts(); ++expert) {
    const auto slots = layout.copies_of(expert);
    if (slots.size() == 1) {
      loads[cluster.gpu_of(slots[0])] += popularity[expert] * tokens;
      continue;
    }
    rule.by_source(cluster, slots, copy);
    deal_copies(rule, static_cast<int>(slots.size()), stream, copy);
    for (int gpu = 0; gpu < cluster.gpus; ++gpu)
      loads[cluster.gpu_of(slots[copy[gpu]])] += popularity[expert] * demand.batch_of(gpu).tokens;
  }
  return loads;
}

/// The variance over deals of one layer's expected peak, in visits. Sampling noise blunts the peak, so a normal
/// stand-in for it is added, the same for every deal.
double peak_variance(const Scenario& scenario, const SlotLayout& layout, std::span<const double> popularity,
                     const Demand& demand, Stream& stream) {
  const int gpus = scenario.gpus();
  boost::random::normal_distribution<double> normal(
      0, std::sqrt(variance_factor(demand.batch, scenario.request_correlation)));
  Eigen::ArrayXXd noise(gpus, kTrialStepsPerDeal);
  for (double& value : noise.reshaped()) value = normal(stream);
  Eigen::ArrayXd peaks(std::max(kLeastDeals, kDealsInAll / scenario.main().layers()));
  for (double& peak : peaks) {
    const Eigen::ArrayXd visits = dealt_loads(*scenario.dispatch, layout, popularity, demand, stream);
    peak = ((noise.colwise() * visits.sqrt()).colwise() + visits).colwise().maxCoeff().mean();
  }
  // Taken from the first peak, equal peaks have a variance of exactly 0; their own mean would be rounded.
  const Eigen::ArrayXd offsets = peaks - peaks[0];
  return (offsets - offsets.mean()).square().sum() / static_cast<double>(peaks.size() - 1);
}

}  // namespace

double deal_deviation(const Scenario& scenario, const StageSamples& samples) {
  const Stage& main = scenario.main();
  if (!scenario.dispatch->deals() || !scenario.dispatches(main) || scenario.rebalances(main)) return kUnknown;
  const size_t experts = main.router.experts;
  const size_t slots = main.cluster.slots;
  Stream stream(StreamKey::of(0, Purpose::kDeal));
  double variance = 0;
  double mean_visits = 0;
  for (int layer = 0; layer < main.layers(); ++layer) {
    const auto placement = std::span(samples.placement).subspan(layer * slots, slots);
    const auto popularity = std::span(samples.popularity).subspan(layer * experts, experts);
    if (!is_placement({placement.begin(), placement.end()}, main.router.experts))
      return kUnknown;  // edited in the file
    const SlotLayout layout(main.cluster, main.router.experts, {placement.begin(), placement.end()});
    const Demand demand = scenario.demand(main, layer);
    variance += peak_variance(scenario, layout, popularity, demand, stream);
    for (const double share : popularity) mean_visits += share * demand.tokens() / demand.gpus;
  }
  return std::sqrt(variance) / mean_visits;
}

}  // namespace moecarlo
