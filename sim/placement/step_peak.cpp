#include <Eigen/Core>

#include "sim/placement/placement.hpp"
#include "sim/simd/kernels.hpp"

// DeepInfer's balancer, from third parties' descriptions. It minimises sums over steps of per-step peaks.
namespace moecarlo {
namespace {

using StepLoads = Eigen::Map<const Eigen::ArrayXXf>;  // a column for each expert

/// Only a step's hottest expert can lower its peak, and only as far as the runner-up. Where no expert gains more
/// than another, the higher load per copy decides.
std::vector<int> replicate_by_peaks(const StepLoads& steps, std::span<const double> totals, int slots) {
  const int experts = static_cast<int>(steps.cols());
  std::vector<int> copies(experts, 1);
  Eigen::ArrayXXf per_copy = steps.transpose();
  std::vector<int> hottest(steps.rows());
  Eigen::ArrayXf runner_up(steps.rows());
  int chosen = -1;
  for (int used = experts; used < slots; ++used) {
    std::vector<double> gain(experts);
    for (Eigen::Index step = 0; step < steps.rows(); ++step) {
      const bool ranked = chosen >= 0 && per_copy(chosen, step) < runner_up[step];
      if (chosen >= 0) per_copy(chosen, step) = steps(step, chosen) / static_cast<float>(copies[chosen]);
      if (!ranked) {
        const float peak = per_copy.col(step).maxCoeff(&hottest[step]);
        per_copy(hottest[step], step) = 0;
        runner_up[step] = per_copy.col(step).maxCoeff();
        per_copy(hottest[step], step) = peak;
      }
      const int expert = hottest[step];
      const float lowered = steps(step, expert) / static_cast<float>(copies[expert] + 1);
      gain[expert] += per_copy(expert, step) - std::max(lowered, runner_up[step]);
    }
    const auto merit = [&](int expert) { return std::pair(gain[expert], totals[expert] / copies[expert]); };
    chosen = 0;
    for (int expert = 1; expert < experts; ++expert) chosen = merit(expert) > merit(chosen) ? expert : chosen;
    ++copies[chosen];
  }
  return copies;
}

}  // namespace

Placement place_step_peak(const PlanInput& input) {
  const int experts = input.router.experts;
  const StepLoads steps(input.step_loads.data(), std::ssize(input.step_loads) / experts, experts);
  std::vector<double> totals(experts);
  for (int expert = 0; expert < experts; ++expert) totals[expert] = steps.col(expert).cast<double>().sum();
  const std::vector<int> copies = replicate_by_peaks(steps, totals, input.cluster.slots);

  std::vector<std::vector<int32_t>> contents(input.cluster.gpus);
  const int64_t padded = round_up(steps.rows(), kLaneGroup);
  Eigen::ArrayXXf gpu_loads = Eigen::ArrayXXf::Zero(padded, input.cluster.gpus);
  Eigen::ArrayXf peak = Eigen::ArrayXf::Zero(padded);
  Eigen::ArrayXf load = Eigen::ArrayXf::Zero(padded);
  for (const int32_t expert : heaviest_first(totals, copies)) {
    load.head(steps.rows()) = steps.col(expert) / static_cast<float>(copies[expert]);
    int best = -1;
    float least = 0;
    for (int gpu = 0; gpu < input.cluster.gpus && (best < 0 || least > 0); ++gpu) {
      if (std::ssize(contents[gpu]) == input.cluster.slots_per_gpu()) continue;
      const float rise = sum_of_rises(gpu_loads.col(gpu).data(), load.data(), peak.data(), padded);
      if (best < 0 || rise < least) std::tie(best, least) = std::pair(gpu, rise);
    }
    contents[best].push_back(expert);
    gpu_loads.col(best) += load;
    peak = peak.max(gpu_loads.col(best));
  }
  return flatten(contents);
}

}  // namespace moecarlo
