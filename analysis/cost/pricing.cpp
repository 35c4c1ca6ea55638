#include "analysis/cost/pricing.hpp"

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "analysis/cost/pricing.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

// Plain loops, which the compiler vectorises for each instruction set. Sums run over eight fixed strands, and
// times, being positive, are compared as integers, so every instruction set gives the same bits.
void price_gpus(const StageSamples& samples, size_t gpus, const GpuTime& given, const GpuSpeeds& speeds,
                StagePrices& prices) {
  constexpr size_t kStrands = 8;
  constexpr double kRounding = 1e-13;  // a gap this small is the sum's own error
  const GpuTime price = given;         // a copy cannot alias the times
  std::vector<double> buffer(round_up(static_cast<int64_t>(gpus), kStrands));
  double* HWY_RESTRICT times = buffer.data();
  for (size_t cell = 0; cell < prices.layer_ms.size(); ++cell) {
    const int32_t* visits = &samples.gpu_visits[cell * gpus];
    const int32_t* active = &samples.gpu_active_slots[cell * gpus];
    const int32_t* rows = samples.gpu_rows.empty() ? visits : &samples.gpu_rows[cell * gpus];
    int64_t longest = 0;
    for (size_t gpu = 0; gpu < gpus; ++gpu) times[gpu] = price.work(visits[gpu], active[gpu], rows[gpu]);
    for (size_t gpu = 0; gpu < speeds.by_gpu.size(); ++gpu) times[gpu] /= speeds.by_gpu[gpu];
    for (size_t gpu = 0; gpu < gpus; ++gpu) longest = std::max(longest, std::bit_cast<int64_t>(times[gpu]));
    std::array<double, kStrands> sums{};
    for (size_t gpu = 0; gpu < buffer.size(); gpu += kStrands) {
      for (size_t strand = 0; strand < kStrands; ++strand) sums[strand] += times[gpu + strand];
    }
    auto slowest = static_cast<int32_t>(gpus);
    for (int32_t gpu = 0; gpu < static_cast<int32_t>(gpus); ++gpu) {
      slowest = std::min(slowest, std::bit_cast<int64_t>(times[gpu]) == longest ? gpu : INT32_MAX);
    }
    const double gap = times[slowest] - std::accumulate(sums.begin(), sums.end(), 0.0) / static_cast<double>(gpus);
    prices.layer_ms[cell] = price.latency + times[slowest];
    prices.imbalance_ms[cell] = gap > kRounding * times[slowest] ? gap : 0;
    prices.slowest_gpu[cell] = slowest;
  }
}

}  // namespace moecarlo::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moecarlo {

HWY_EXPORT(price_gpus);

void price_layers(const StageSamples& samples, int gpus, const GpuTime& price, const GpuSpeeds& speeds,
                  StagePrices& prices) {
  const size_t cells = samples.max_visits.size();
  prices.layer_ms.assign(cells, kUnknown);
  prices.imbalance_ms.assign(cells, kUnknown);
  prices.slowest_gpu.assign(cells, -1);
  if (!price.known()) return;
  if (!samples.gpu_visits.empty()) {
    HWY_DYNAMIC_DISPATCH(price_gpus)(samples, gpus, price, speeds, prices);
    return;
  }
  const double speed = speeds.slowest();
  for (size_t cell = 0; cell < cells; ++cell)
    prices.layer_ms[cell] = price.of(gpu_load(samples, cell, gpus, -1), speed);
}

GpuLoad gpu_load(const StageSamples& samples, size_t cell, int gpus, int gpu) {
  if (gpu < 0) {
    const auto& rows = samples.max_rows.empty() ? samples.max_visits : samples.max_rows;
    return {samples.max_visits[cell], samples.max_active_slots[cell], rows[cell]};
  }
  const size_t at = cell * gpus + gpu;
  return {samples.gpu_visits[at], samples.gpu_active_slots[at],
          (samples.gpu_rows.empty() ? samples.gpu_visits : samples.gpu_rows)[at]};
}

void sum_steps(int steps, std::span<StagePrices> stages) {
  std::vector<double> sums(steps);
  for (size_t stage = stages.size(); stage-- > 0;) {
    const auto& layer_ms = stages[stage].layer_ms;
    const size_t layers = layer_ms.size() / steps;
    for (size_t step = 0; step < sums.size(); ++step) {
      for (size_t layer = 0; layer < layers; ++layer) sums[step] += layer_ms[step * layers + layer];
    }
    stages[stage].expert_ms = sums;
  }
}

}  // namespace moecarlo
#endif
