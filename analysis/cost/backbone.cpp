#include "analysis/cost/backbone.hpp"

namespace moecarlo {
namespace {

void add_size(WeightSize& size, const Backbone& backbone, double count, const std::vector<Projection>& matrices) {
  for (const Projection& matrix : matrices) {
    size.parameters += count * matrix.in * matrix.out;
    size.bytes += count * matrix.in * matrix.out * backbone.format_of(matrix).bytes();
  }
}

}  // namespace

std::vector<Projection> mlp_projections(const Model& model, const Backbone& backbone, double inner) {
  using enum Projection::Role;
  if (inner == 0) return {};
  return {{backbone.width, (model.matrices - 1) * inner, kOutput}, {inner, backbone.width, kOutput}};
}

std::vector<Projection> moe_projections(const Model& model, const Backbone& backbone, double experts) {
  std::vector<Projection> all = mlp_projections(model, backbone, backbone.shared_width);
  all.push_back({backbone.width, experts, Projection::Role::kUnquantised});
  if (const double hidden = or_unknown(model.hidden); hidden < backbone.width)
    all.insert(all.end(), {{backbone.width, hidden}, {hidden, backbone.width}});
  return all;
}

WeightSize backbone_size(const Model& model, const Backbone& backbone, RoutedLayers main) {
  WeightSize size;
  for (const AttentionBlock& block : backbone.attention)
    add_size(size, backbone, block.layers, block.projections(backbone.width));
  add_size(size, backbone, backbone.dense_mlps, mlp_projections(model, backbone, backbone.dense_width));
  add_size(size, backbone, main.layers, moe_projections(model, backbone, main.experts));
  add_size(size, backbone, 2, {{backbone.width, backbone.vocabulary, Projection::Role::kUnquantised}});
  return size;
}

WeightSize drafter_backbone_size(const Model& model, const Backbone& backbone, RoutedLayers drafter) {
  WeightSize size;
  add_size(size, backbone, drafter.layers, moe_projections(model, backbone, drafter.experts));
  for (const AttentionBlock& block : backbone.drafter_attention)
    add_size(size, backbone, block.layers, block.projections(backbone.width));
  if (backbone.drafter_attention.empty()) {
    add_size(size, backbone, drafter.layers, backbone.attention.front().projections(backbone.width));
    add_size(size, backbone, drafter.layers,
             {{2 * backbone.width, backbone.width, Projection::Role::kUnquantised}});
  }
  return size;
}

WeightSize model_size(const Model& model, RoutedLayers main) {
  if (!model.backbone) return {kUnknown, kUnknown};
  const WeightSize dense = backbone_size(model, *model.backbone, main);
  const double experts = main.layers * main.experts;
  return {dense.parameters + experts * model.expert().flops_per_visit / kFlopsPerWeight,
          dense.bytes + experts * model.expert().weight_bytes};
}

double state_bytes(const Backbone& backbone, double context) {
  double bytes = 0;
  for (const AttentionBlock& block : backbone.attention) {
    bytes += block.layers * block.state_values() * kStateValueBytes;
    bytes += block.layers * std::min(context, block.window) * block.entry_values() * backbone.cache.bytes;
    // A compressed cache's bytes for each token have its index's keys among them.
    if (block.index_heads > 0 && block.kind != AttentionBlock::Kind::kCompressed)
      bytes += block.layers * context * backbone.cache.index_key_bytes;
  }
  return bytes;
}

}  // namespace moecarlo
