#pragma once

#include "sim/engine/scenario.hpp"

// What uniform routing gives, without sampling.
namespace moecarlo {

/// The experts that uniformly routed tokens touch, on average.
double experts_touched(const Stage& stage, double tokens);

/// max/mean when tokens pick slots uniformly: the expected maximum of near-normal loads, with a term for their
/// skew. `variance_factor` is 1 for independent tokens.
double estimated_max_over_mean(const Cluster& cluster, int top_k, double tokens_per_gpu, double variance_factor);

/// By how much correlation within requests multiplies the variance of a count.
double variance_factor(const Batch& batch, double request_correlation);

}  // namespace moecarlo
