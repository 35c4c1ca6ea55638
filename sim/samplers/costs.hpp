#pragma once

#include "sim/samplers/sampler.hpp"

// What sampling takes, in nanoseconds on the workstation of the benchmarks. Only the ratios decide anything here,
// and a change to them changes which exact method is used, and so the samples.
namespace moecarlo {

/// For all the lanes.
inline constexpr double kNsPerVectorBinomial = 60;

/// One step, token by token, with dispatch.
inline double token_step_ns(const Router& router, const Demand& demand, bool drifts) {
  constexpr double kNsPerAliasPick = 3;
  constexpr double kNsPerOrderedPick = 10;
  constexpr double kNsToTabulateExpert = 40;
  constexpr double kNsToGatherExpert = 2;
  return static_cast<double>(demand.tokens()) * router.top_k *
             (router.limits_groups() ? kNsPerOrderedPick : kNsPerAliasPick) +
         router.experts * (kNsToGatherExpert + (drifts ? kNsToTabulateExpert : 0));
}

/// A step on the tree has at least one binomial for each expert.
inline double least_count_step_ns(const Router& router) { return kNsPerVectorBinomial * router.experts / kLanes; }

/// Making a ClassSampler.
inline double class_setup_ns(const Router& router, const Demand& demand) {
  constexpr double kNsPerCell = 100;  // for each expert and pick
  constexpr double kNsPerToken = 5;
  return kNsPerCell * router.experts * router.top_k + kNsPerToken * demand.tokens();
}

}  // namespace moecarlo
