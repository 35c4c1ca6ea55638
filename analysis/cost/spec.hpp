#pragma once

#include "analysis/cost/exchange.hpp"
#include "analysis/cost/layer.hpp"
#include "analysis/cost/memory.hpp"
#include "analysis/cost/rebalancing.hpp"
#include "analysis/cost/rest.hpp"

namespace moecarlo {

enum class TimeModel : uint8_t { kRoofline, kKernels };

/// How a model is served. Each part's options stand in the file that has its formula.
struct Serving {
  Phase phase = Phase::kDecode;
  double tokens_per_request = 1;
  double draft_acceptance = 0;
  double context = 0;                      ///< 0 if it is left out
  std::optional<double> attended_context;  ///< what attention is priced at, if that is known
  std::optional<double> min_user_speed;
  TimeModel time_model = TimeModel::kRoofline;
  KernelConstants constants;  ///< under the roofline, only the common ones
  ServingFactors factors;
  std::vector<double> gpu_speeds;  ///< empty if all are 1
  LayerOptions layer;
  ExchangeOptions exchange;
  RebalanceOptions rebalancing;
  MemoryOptions memory;
  Rest rest;
};

/// All that decides a point's results, checked and typed. Only the scenario decides its samples.
struct Spec {
  Scenario scenario;  ///< without the contents of input files, which only sampling needs
  Model model;
  Hardware hardware;
  Serving serving;

  [[nodiscard]] bool uses_kernels() const { return serving.time_model == TimeModel::kKernels; }
  [[nodiscard]] bool has_unequal_gpus() const {
    return scenario.unequal_whole_batches || !serving.gpu_speeds.empty();
  }
  [[nodiscard]] Memory memory() const {
    return Memory::of(scenario, model, hardware, serving.context, serving.memory);
  }
};

}  // namespace moecarlo
