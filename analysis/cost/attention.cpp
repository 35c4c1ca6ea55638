#include "analysis/cost/attention.hpp"

#include <algorithm>

namespace moecarlo {
namespace {

/// A limit of 0 is none.
double limited(double value, double limit) { return limit > 0 ? std::min(value, limit) : value; }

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

double AttentionBlock::keys(double context) const {
  if (kind != Kind::kCompressed) return limited(limited(context, window), selected);
  return limited(context, window) + (ratio > 0 ? limited(context / ratio, selected) : 0);
}

double AttentionBlock::scanned(double context) const { return limited(context / std::max(1.0, ratio), index_scan); }

double AttentionBlock::entry_values() const {
  if (kind == Kind::kGrouped) return kv_heads * (key_width + value_width);
  return (kind == Kind::kLatent ? kv_rank : key_width) + rope_width;
}

double AttentionBlock::core_key_width() const { return kind == Kind::kLatent ? kv_rank + rope_width : key_width; }

double AttentionBlock::core_value_width() const {
  return kind == Kind::kLatent ? kv_rank : kind == Kind::kCompressed ? key_width : value_width;
}

double AttentionBlock::prefill_widths() const {
  return kind == Kind::kLatent ? key_width + rope_width + value_width : core_key_width() + core_value_width();
}

}  // namespace moecarlo
