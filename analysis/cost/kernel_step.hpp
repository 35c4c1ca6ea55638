#pragma once

#include "analysis/cost/kernels.hpp"
#include "analysis/cost/spec.hpp"

// A step's kernels, put together.
namespace moecarlo {

/// The time outside routed experts. Each part includes the drafter's.
struct BackboneTimes {
  double attention_ms = kUnknown;
  double dense_ms = kUnknown;  ///< shared experts, dense layers, routers and norms
  double head_ms = kUnknown;

  [[nodiscard]] double total_ms() const { return attention_ms + dense_ms + head_ms; }
};
/// Of the GPU that takes longest. Unknown without a backbone or a context.
BackboneTimes backbone_times(const Spec& spec);

inline Kernels kernels_of(const Spec& spec) {
  return {spec.hardware, spec.serving.constants, spec.serving.factors};
}

/// Whether the drafter is priced as multi-token prediction: one layer's pass for each draft, the first over the
/// whole batch and the later ones over a token of each request.
bool drafts_in_passes(const Spec& spec);
double later_draft_passes(const Spec& spec);

}  // namespace moecarlo
