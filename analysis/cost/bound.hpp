#pragma once

#include <numeric>

#include "sim/gpu_time.hpp"

namespace moecarlo {

/// The group's work shared by speed. Time is convex, so no split of that work is faster; and at the mean visits and
/// the mean number of experts read, this is below the mean over steps too.
inline double shared_work_ms(const GpuTime& price, const GpuSpeeds& speeds, int gpus, double visits,
                             double experts_touched) {
  const double all_speeds = speeds.all_full() ? gpus : std::reduce(speeds.by_gpu.begin(), speeds.by_gpu.end());
  return price.work(visits, experts_touched, visits) / all_speeds;
}

/// No placement or dispatch does a layer-step sooner. Each expert with a visit is read at least once, so some GPU
/// reads its share of them rounded up.
inline double least_layer_ms(const GpuTime& price, const GpuSpeeds& speeds, int gpus, double visits,
                             int64_t experts_touched) {
  const auto reads = static_cast<double>(divide_up(experts_touched, gpus));
  return price.latency +
         std::max(price.work(reads, reads, reads) / speeds.fastest(),
                  shared_work_ms(price, speeds, gpus, visits, static_cast<double>(experts_touched)));
}

}  // namespace moecarlo
