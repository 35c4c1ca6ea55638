#include "analysis/cost/attention.hpp"

#include <algorithm>

namespace moecarlo {
namespace {

/// A limit of 0 is none.
double limited(double value, double limit) { return limit > 0 ? std::min(value, limit) : value; }

/// The area under limited(x, limit) from 0 to `end`: a triangle, and beyond the limit a rectangle.
double area_up_to(double end, double limit) {
  const double height = limited(end, limit);
  return height * (end - height / 2);
}

}  // namespace

std::vector<Projection> AttentionBlock::projections(double model_width) const {
  using enum Projection::Role;
  const double h = model_width;
  const double outputs = heads * value_width;
  std::vector<Projection> all;
  switch (kind) {
    case Kind::kGrouped: {
      const double index = index_heads > 0 ? kIndexWidth * (index_heads + 1) : 0;
      return {{h, (heads + kv_heads) * key_width + kv_heads * value_width + gated * outputs + index},
              {outputs, h, kOutput}};
    }
    case Kind::kLinear:
      return {{h, 2 * (kv_heads * key_width + outputs) + extra}, {outputs, h, kOutput}};
    case Kind::kLatent: {
      const double queries = heads * (key_width + rope_width);
      all = {{h, (q_rank > 0 ? q_rank : queries) + kv_rank + rope_width},
             {kv_rank, heads * key_width, kUnquantised},
             {kv_rank, outputs, kUnquantised},
             {outputs, h, kOutput}};
      if (q_rank > 0) all.push_back({q_rank, queries});
      if (gated > 0) all.push_back({h, outputs});
      if (index_heads > 0) all.push_back({h, kIndexWidth + index_heads});
      break;
    }
    case Kind::kCompressed:
      all = {{h, q_rank + key_width},
             {q_rank, heads * key_width},
             {heads * key_width / out_groups, out_groups * out_rank},
             {out_groups * out_rank, h, kOutput}};
      if (compressor > 0) all.push_back({h, compressor, kUnquantised});
      break;
  }
  if (index_heads > 0) all.push_back({q_rank > 0 ? q_rank : h, kIndexWidth * index_heads});
  return all;
}

AttentionBlock AttentionBlock::shared_by(double gpus) const {
  AttentionBlock part = *this;
  part.heads /= gpus;
  part.extra /= gpus;
  // Where there are fewer of these than GPUs, each is copied.
  part.kv_heads = std::max(kv_heads / gpus, std::min(kv_heads, 1.0));
  part.out_groups = std::max(out_groups / gpus, std::min(out_groups, 1.0));
  return part;
}

double AttentionBlock::keys(double context, double tokens) const {
  if (kind != Kind::kCompressed) return limited(limited(context, window), tokens * selected);
  return limited(context, window) + (ratio > 0 ? limited(context / ratio, tokens * selected) : 0);
}

double AttentionBlock::scanned(double context) const { return limited(context / std::max(1.0, ratio), index_scan); }

double AttentionBlock::keys_of_prompt(double tokens) const {
  if (kind != Kind::kCompressed) return area_up_to(tokens, keys(tokens));
  return area_up_to(tokens, window) + (ratio > 0 ? ratio * area_up_to(tokens / ratio, selected) : 0);
}

double AttentionBlock::scanned_of_prompt(double tokens) const {
  const double tokens_to_key = std::max(1.0, ratio);
  return tokens_to_key * area_up_to(tokens / tokens_to_key, index_scan);
}

double AttentionBlock::entry_values() const {
  if (kind == Kind::kGrouped) return kv_heads * (key_width + value_width);
  return (kind == Kind::kLatent ? kv_rank : key_width) + rope_width;
}

double AttentionBlock::core_key_width() const { return kind == Kind::kLatent ? kv_rank + rope_width : key_width; }

double AttentionBlock::core_value_width() const {
  return kind == Kind::kLatent ? kv_rank : kind == Kind::kCompressed ? key_width : value_width;
}

}  // namespace moecarlo
