#pragma once

#include <optional>
#include <span>

#include "sim/routing/tree.hpp"

namespace moecarlo {

/// The weights of the maximum-entropy distribution over k-subsets that has the given popularity (Chen, Dempster and
/// Liu, Biometrika 81(3), 1994), restricted to the router's group limit. Each popularity p is met within
/// 1e-7 p (1 - p) + 1e-11. Returns nothing if no distribution under the limit has that popularity.
std::optional<Weights> fit_weights(const Router& router, std::span<const double> popularity);

/// The probability that a token picks each expert.
std::vector<double> popularity_of(const Weights& weights);

}  // namespace moecarlo
