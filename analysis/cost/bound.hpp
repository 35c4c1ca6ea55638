#pragma once

#include "analysis/cost/layer.hpp"

namespace moecarlo {

/// The group's work shared by speed. Time is convex, so no split of that work is faster; and at the mean visits and
/// the mean number of experts read, this is below the mean over steps too.
inline double shared_work_ms(const LayerPrice& price, int gpus, double visits, double experts_touched) {
  double all_speeds = price.speeds.empty() ? gpus : 0;
  for (const double speed : price.speeds) all_speeds += speed;
  return price.work_ms(visits, experts_touched, visits) / all_speeds;
}

/// No placement or dispatch does a layer-step sooner. Each expert with a visit is read at least once, so some GPU
/// reads its share of them rounded up.
inline double least_layer_ms(const LayerPrice& price, int gpus, double visits, int64_t experts_touched) {
  const double fastest = price.speeds.empty() ? 1 : std::ranges::max(price.speeds);
  const auto reads = static_cast<double>(divide_up(experts_touched, gpus));
  return price.latency_ms + std::max(price.work_ms(reads, reads, reads) / fastest,
                                     shared_work_ms(price, gpus, visits, static_cast<double>(experts_touched)));
}

}  // namespace moecarlo
