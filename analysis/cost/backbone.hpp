#pragma once

#include "analysis/cost/model.hpp"

// The matrices outside routed experts, and their size.
namespace moecarlo {

/// An MLP's, with its gate and up matrices side by side; none if `inner` is 0.
std::vector<Projection> mlp_projections(const Model& model, const Backbone& backbone, double inner);
/// A MoE layer's: the router, the shared experts, and the way into and out of narrower routed experts.
std::vector<Projection> moe_projections(const Model& model, const Backbone& backbone, double experts);

struct WeightSize {
  double parameters = 0;
  double bytes = 0;
};

/// MoE layers, each with its router's width.
struct RoutedLayers {
  double layers = 0;
  double experts = 0;
};

/// The main model's weights outside routed experts, with both embeddings, and the drafter's.
WeightSize backbone_size(const Model& model, const Backbone& backbone, RoutedLayers main);
WeightSize drafter_backbone_size(const Model& model, const Backbone& backbone, RoutedLayers drafter);
/// The main model's weights in all, with one copy of each expert; unknown without a backbone.
WeightSize model_size(const Model& model, RoutedLayers main);

/// What a request keeps besides `kv_bytes_per_token`: recurrent state, the keys in sliding windows, and those of
/// indexes.
double state_bytes(const Backbone& backbone, double context);
/// Recurrent state is kept in FP32.
inline constexpr double kStateValueBytes = 4;

}  // namespace moecarlo
