#pragma once

#include "analysis/cost/exchange.hpp"
#include "analysis/cost/layer.hpp"
#include "analysis/cost/memory.hpp"
#include "analysis/cost/rebalancing.hpp"
#include "analysis/cost/rest.hpp"

namespace moecarlo {

/// How a model is served. Each part's options stand in the file that has its formula.
struct Serving {
  Phase phase = Phase::kDecode;
  double tokens_per_request = 1;
  double draft_acceptance = 0;
  double context = 0;  ///< 0 if it is left out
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

  [[nodiscard]] Memory memory() const {
    return Memory::of(scenario, model, hardware, serving.context, serving.memory);
  }
};

}  // namespace moecarlo
