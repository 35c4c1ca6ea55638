#pragma once

#include "sim/routing/tree.hpp"

// The steps from drift to weights, with one popularity in each lane. They use only operations that IEEE 754 defines
// exactly, so every instruction set gives the same bits.
namespace moecarlo {

/// Independent normal numbers of mean 0, which depend only on the key and their places.
void draw_normals(StreamKey key, double deviation, std::span<double> values);

/// Turns each lane's unit `paths` into min(1, c x base x exp(deviation x path)), with the c that makes them sum to
/// `top_k`.
void drift_popularity(std::span<const double> base, double deviation, int top_k, int lanes, std::span<Reals> paths);

/// Fits `weights.lanes` popularities as fit_weights does, starting from `base`, which has `base_popularity`. Marks
/// the lanes that it could not fit, which is no proof that they cannot be.
void fit_lanes(const Weights& base, std::span<const double> base_popularity, std::span<const Reals> popularity,
               LaneWeights& weights, Counts& failed);

/// Tree::inside for each lane.
void weigh_states(const Tree& tree, const LaneWeights& weights, Reals* inside);

}  // namespace moecarlo
