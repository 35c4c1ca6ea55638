#include <Eigen/Core>
#include <numeric>

#include "sim/placement/placement.hpp"
#include "sim/simd/kernels.hpp"

// DeepInfer's balancer, from third parties' descriptions. It minimises sums over steps of per-step peaks.
namespace moecarlo {
namespace {

using StepLoads = Eigen::Map<const Eigen::ArrayXXf>;  // a column for each expert

float second_largest(const Eigen::ArrayXf& values) {
  float largest = 0;
  float second = 0;
  for (const float value : values) {
    second = std::max(second, std::min(value, largest));
    largest = std::max(largest, value);
  }
  return second;
}

/// Only a step's hottest expert can lower its peak, and only as far as the runner-up. Where no expert gains more
/// than another, the higher load per copy decides.
std::vector<int> replicate_by_peaks(const StepLoads& steps, std::span<const double> totals, int slots) {
  const int experts = static_cast<int>(steps.cols());
  std::vector<int> copies(experts, 1);
  const auto padded = static_cast<size_t>(round_up(steps.rows(), kLaneGroup));
  thread_local Eigen::ArrayXXf per_copy;  // fresh pages for every plan would take a tenth of the time
  per_copy.resize(static_cast<Eigen::Index>(padded), experts);
  per_copy.topRows(steps.rows()) = steps;
  per_copy.bottomRows(per_copy.rows() - steps.rows()).setZero();
  Eigen::ArrayXf lowest = steps.colwise().minCoeff();
  Eigen::ArrayXf highest = steps.colwise().maxCoeff();
  for (int used = experts; used < slots; ++used) {
    // An expert that never reaches what two others always do is first or second in no step.
    const float floor = second_largest(lowest);
    Leaders leaders{std::vector<float>(padded), std::vector<float>(padded), std::vector<int32_t>(padded)};
    for (int expert = 0; expert < experts; ++expert) {
      if (highest[expert] >= floor) update_leaders(per_copy.col(expert).data(), expert, leaders);
    }
    std::vector<double> gain(experts);
    for (Eigen::Index step = 0; step < steps.rows(); ++step) {
      const int expert = leaders.expert[step];
      const float lowered = steps(step, expert) / static_cast<float>(copies[expert] + 1);
      gain[expert] += leaders.peak[step] - std::max(lowered, leaders.runner_up[step]);
    }
    const auto merit = [&](int expert) { return std::pair(gain[expert], totals[expert] / copies[expert]); };
    int chosen = 0;
    for (int expert = 1; expert < experts; ++expert) chosen = merit(expert) > merit(chosen) ? expert : chosen;
    auto own = per_copy.col(chosen).head(steps.rows());
    own = steps.col(chosen) / static_cast<float>(++copies[chosen]);
    lowest[chosen] = own.minCoeff();
    highest[chosen] = own.maxCoeff();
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
  std::vector<double> gpu_totals(input.cluster.gpus);
  std::vector<int> open(input.cluster.gpus);
  std::iota(open.begin(), open.end(), 0);
  for (const int32_t expert : heaviest_first(totals, copies)) {
    load.head(steps.rows()) = steps.col(expert) / static_cast<float>(copies[expert]);
    const auto rise_on = [&](int gpu, float enough) {
      return sum_of_rises(gpu_loads.col(gpu).data(), load.data(), peak.data(), padded, enough);
    };
    // The lightest GPU is likely the best, and against its rise the others' sums can stop early. Ties go to the
    // first.
    const int lightest = std::ranges::min(open, {}, [&](int gpu) { return gpu_totals[gpu]; });
    int best = lightest;
    float least = std::nextafter(rise_on(lightest, INFINITY), INFINITY);
    for (const int gpu : open) {
      if (const float rise = rise_on(gpu, least); rise < least) std::tie(best, least) = std::pair(gpu, rise);
      if (least == 0) break;
    }
    gpu_totals[best] += totals[expert] / copies[expert];
    contents[best].push_back(expert);
    if (std::ssize(contents[best]) == input.cluster.slots_per_gpu()) std::erase(open, best);
    gpu_loads.col(best) += load;
    peak = peak.max(gpu_loads.col(best));
  }
  return flatten(contents);
}

}  // namespace moecarlo
