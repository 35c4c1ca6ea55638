#pragma once

#include "sim/routing/traffic.hpp"

namespace moecarlo {

/// The correlation between the picks of tokens in one request, from the variance of counts over all runs of
/// `tokens_per_request` tokens (rounded; 4 if that is 1). Unknown if no request is that long.
double estimate_request_correlation(const Traffic& traffic, double tokens_per_request);

/// How uneven one layer's traffic is.
struct LayerSkew {
  double tokens = 0;
  double hottest_popularity = 0;
  double hottest_over_mean = 0;
  int unused_experts = 0;
  /// The `skew` at which `lognormal` routing has the same sum of squared popularities, once the part that is
  /// counting noise has been taken out.
  double skew = 0;
};
LayerSkew measure_skew(const Traffic& traffic, int layer);
/// One of those figures, averaged over layers.
double mean_of(std::span<const LayerSkew> layers, double LayerSkew::*figure);

}  // namespace moecarlo
