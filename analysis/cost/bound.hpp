#pragma once

#include "analysis/cost/layer.hpp"

namespace moecarlo {

/// No placement or dispatch does a layer-step sooner. Each expert with a visit is read at least once, so some GPU
/// reads its share of them rounded up; and time is convex, so no GPU beats the group's work shared by speed.
inline double least_layer_ms(const LayerPrice& price, int gpus, double visits, int64_t experts_touched) {
  double all_speeds = price.speeds.empty() ? gpus : 0;
  for (const double speed : price.speeds) all_speeds += speed;
  const double fastest = price.speeds.empty() ? 1 : std::ranges::max(price.speeds);
  const auto reads = static_cast<double>(divide_up(experts_touched, gpus));
  return price.latency_ms +
         std::max(price.work_ms(reads, reads, reads) / fastest,
                  price.work_ms(visits, static_cast<double>(experts_touched), visits) / all_speeds);
}

}  // namespace moecarlo
