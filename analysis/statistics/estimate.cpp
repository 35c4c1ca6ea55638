#include "analysis/statistics/estimate.hpp"

#include <bit>
#include <cmath>

#include "analysis/unknown.hpp"
#include "sim/routing/drift.hpp"
#include "sim/special_functions.hpp"

namespace moecarlo {

Dependence Dependence::of(const Scenario& scenario) {
  constexpr int64_t kTimeScalesInBatch = 4;
  const Stage& main = scenario.main();
  const bool replays = main.routing->source == Source::kReplay;
  // However fast the drift, popularity holds still for a block of steps.
  const int64_t time_scale = std::max<int64_t>(scenario.time_scale(), scenario.drifts(main) ? kDriftBlock : 0);
  // Whole intervals, so that the rise and fall between rebalances is not taken for noise.
  const auto span = static_cast<double>(
      round_up(kTimeScalesInBatch * time_scale, scenario.rebalances(main) ? scenario.interval : 1));
  Dependence dependence;
  if (const int64_t batch_steps = std::llround(span / static_cast<double>(scenario.stride)); batch_steps > 1) {
    // Imbalance is about quadratic in the drift, so it forgets twice as fast.
    const double memory = scenario.drifts(main) ? static_cast<double>(scenario.drift_steps) / 2 : 0;
    dependence = {batch_steps, memory / span, !replays};
  }
  if (replays) {
    // Recorded steps may be correlated in ways that no key describes.
    constexpr int64_t kBatches = 20;
    constexpr int64_t kLongestBatch = 50;
    dependence.batch_steps = std::max(dependence.batch_steps, std::min(scenario.steps / kBatches, kLongestBatch));
  }
  return dependence;
}

RatioEstimate::RatioEstimate(const Dependence& dependence, int layers)
    : dependence_(dependence), series_(dependence.independent_layers ? layers : 1) {}

void RatioEstimate::end_step() {
  if (++steps_ % dependence_.batch_steps != 0) return;
  const int64_t batches = steps_ / dependence_.batch_steps;
  for (Series& s : series_) {
    const double top = s.batch_top - s.mean_top;
    const double bottom = s.batch_bottom - s.mean_bottom;
    s.mean_top += top / static_cast<double>(batches);
    s.mean_bottom += bottom / static_cast<double>(batches);
    s.top_top += top * (s.batch_top - s.mean_top);
    s.top_bottom += top * (s.batch_bottom - s.mean_bottom);
    s.bottom_bottom += bottom * (s.batch_bottom - s.mean_bottom);
    s.batch_top = s.batch_bottom = 0;
  }
}

std::pair<double, double> RatioEstimate::totals() const {
  const int64_t batches = steps_ / dependence_.batch_steps;
  std::pair<double, double> sums;
  for (const Series& s : series_) {
    sums.first += s.mean_top * static_cast<double>(batches) + s.batch_top;
    sums.second += s.mean_bottom * static_cast<double>(batches) + s.batch_bottom;
  }
  return sums;
}

double RatioEstimate::value() const {
  const auto [top, bottom] = totals();
  return bottom > 0 ? top / bottom : kUnknown;
}

double RatioEstimate::standard_error() const {
  const int64_t batches = steps_ / dependence_.batch_steps;
  const bool dependent = dependence_.batch_steps > 1;
  const double ratio = value();
  if (batches < (dependent ? 3 : 2) || std::isnan(ratio)) return kUnknown;
  const auto freedom = static_cast<double>(batches - 1);
  double variance = 0;
  double squares = 0;
  for (const Series& s : series_) {
    const double own =
        std::max(0.0, s.top_top - 2 * ratio * s.top_bottom + ratio * ratio * s.bottom_bottom) / freedom;
    variance += own;
    squares += own * own;
  }
  const double length = static_cast<double>(steps_) / static_cast<double>(dependence_.batch_steps);
  const double error = std::sqrt(variance * length / (1 - dependence_.lost_variance)) / totals().second;
  if (!dependent || squares == 0) return error;
  const double pooled_freedom = freedom * variance * variance / squares;  // Satterthwaite
  return error * student_two_sided(pooled_freedom, 0.05) / 1.96;
}

void Quantiles::add(double value) {
  if (std::isnan(value)) return;
  constexpr unsigned kDroppedBits = 38;  // of the mantissa's 52
  Bin& bin = bins_[std::bit_cast<uint64_t>(value) >> kDroppedBits];
  ++bin.count;
  ++count_;
  bin.largest = std::max(bin.largest, value);
}

double Quantiles::at(double share) const {
  std::vector<std::pair<double, int64_t>> sorted;
  sorted.reserve(bins_.size());
  for (const auto& [key, bin] : bins_) sorted.emplace_back(bin.largest, bin.count);
  std::ranges::sort(sorted);
  int64_t seen = 0;
  for (const auto& [value, count] : sorted) {
    seen += count;
    if (static_cast<double>(seen) >= share * static_cast<double>(count_)) return value;
  }
  return kUnknown;
}

}  // namespace moecarlo
