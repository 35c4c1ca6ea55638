#include "analysis/statistics/estimate.hpp"

#include <bit>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>

#include "analysis/roofline.hpp"

namespace moecarlo {

Dependence Dependence::of(int64_t time_scale, int64_t drift_steps, int64_t interval, int64_t stride,
                          bool layers_apart) {
  // Whole intervals, so that the rise and fall between rebalances is not taken for noise.
  const auto span = static_cast<double>(round_up(4 * time_scale, std::max<int64_t>(1, interval)));
  const int64_t batch_steps = std::llround(span / static_cast<double>(stride));
  if (batch_steps <= 1) return {};
  // Imbalance is about quadratic in the drift, so it forgets twice as fast.
  return {batch_steps, static_cast<double>(drift_steps) / 2 / span, layers_apart};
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
  const boost::math::students_t spread(freedom * variance * variance / squares);  // Satterthwaite
  return error * boost::math::quantile(spread, 0.975) / 1.96;
}

void Quantiles::add(double value) {
  if (std::isnan(value)) return;
  Bin& bin = bins_[std::bit_cast<uint64_t>(value) >> 38U];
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
