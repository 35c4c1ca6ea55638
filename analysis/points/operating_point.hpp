#pragma once

#include "analysis/points/spec.hpp"

namespace moecarlo {

/// Where the main model's mean slot stands on the roofline.
struct OperatingPoint {
  double tokens_per_slot = kUnknown;
  double intensity = kUnknown;
  double weight_only_intensity = kUnknown;
  double roof_tflops = kUnknown;
  double ridge = kUnknown;
  double ridge_tokens = kUnknown;
  double ridge_requests_per_gpu = kUnknown;

  static OperatingPoint of(const Spec& spec) {
    const Stage& main = spec.scenario.main();
    const Expert expert = shard(spec.model, spec.layout).expert;
    const Roof roof = spec.hardware.roof();
    const double slots = main.cluster.slots_per_gpu();
    OperatingPoint point;
    point.tokens_per_slot =
        spec.scenario.first_layer_batch().tokens * main.mean_over_usual * main.visits_per_token() / slots;
    point.intensity = expert.intensity(point.tokens_per_slot);
    point.weight_only_intensity = expert.weight_only_intensity(point.tokens_per_slot);
    point.roof_tflops = roof.tflops_at(point.intensity);
    point.ridge = roof.ridge();
    point.ridge_tokens = expert.tokens_at(point.ridge);
    point.ridge_requests_per_gpu = spec.scenario.passes * point.ridge_tokens * slots / main.visits_per_token() /
                                   spec.serving.tokens_per_request * spec.layout.ep / spec.layout.ranks();
    return point;
  }
};

}  // namespace moecarlo
