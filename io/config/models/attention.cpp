#include "io/config/models/attention.hpp"

#include "analysis/cost/model.hpp"
#include "io/config/keys/attention_list.hpp"

namespace moecarlo {
namespace {

using BlockKind = AttentionBlock::Kind;

double query_heads(const Config& config) { return config.number({"num_attention_heads", "n_heads", "n_head"}, 1); }

double window_of(const Config& config) {
  return config.number({"attention_chunk_size", "sliding_window", "sliding_window_size"}, 1);
}

/// An entry of a list by layer, or `absent` if there is no list; unknown if the list is too short.
Json entry_of(const Json& list, int layer, const Json& absent) {
  if (!list.is_array()) return absent;
  return layer < std::ssize(list) ? list[layer] : Json();
}

/// Models with sliding and full layers may give either sort heads of its own.
AttentionBlock grouped_block(const Config& config, int layer, bool sliding) {
  AttentionBlock block;
  block.heads = query_heads(config);
  block.kv_heads =
      config.number_or({"num_key_value_heads", "n_kv_heads", "kv_n_heads", "num_attention_groups"}, block.heads, 1);
  block.key_width =
      config.number_or({"head_dim", "kv_channels"}, config.number({"hidden_size", "dim", "d_model"}) / block.heads);
  if (sliding) {
    block.heads = config.number_or({"swa_num_attention_heads"}, block.heads);
    block.kv_heads = config.number_or({"swa_num_key_value_heads"}, block.kv_heads);
    block.key_width = config.number_or({"swa_head_dim"}, block.key_width);
    block.value_width = config.number_or({"swa_v_head_dim", "v_head_dim"}, block.key_width);
  } else {
    block.kv_heads = config.number_or({"num_global_key_value_heads"}, block.kv_heads);
    block.key_width = config.number_or({"global_head_dim"}, block.key_width);
    block.value_width = config.number_or({"v_head_dim"}, block.key_width);
  }
  block.gated = config.is_true({"attn_output_gate", "attention_output_gate"}) ||
                        contains(config.word({"model_type"}), "qwen3_next")
                    ? 1
                    : 0;
  const Json sparse = entry_of(config.get({"sparse_attention_freq"}), layer, 0);
  if (sparse != 0 && config.get({"use_sparse_attention"}) != false) {
    const double blocks = config.number({"sparse_topk_blocks"}) + config.number_or({"sparse_local_block"}, 0) +
                          config.number_or({"sparse_init_block"}, 0);
    block.selected = sparse == 1 ? blocks * config.number({"sparse_block_size"}) : kUnknown;
    block.index_heads = config.number({"sparse_num_index_heads"});
  } else if (!sliding && config.has({"indexer_budget", "index_topk"})) {
    block.selected = config.number({"indexer_budget", "index_topk"});
    block.index_heads = config.number({"indexer_n_heads", "index_n_heads"});
  }
  return block;
}

AttentionBlock latent_block(const Config& config, int layer) {
  AttentionBlock block{.kind = BlockKind::kLatent};
  block.heads = query_heads(config);
  block.key_width = config.number({"qk_nope_head_dim"});
  block.value_width = config.number({"v_head_dim"});
  block.rope_width = config.number({"qk_rope_head_dim"});
  block.q_rank = config.number_or({"q_lora_rank"}, 0);
  block.kv_rank = config.number({"kv_lora_rank"});
  block.gated = config.is_true({"mla_use_output_gate"}) ? 1 : 0;
  if (!config.has({"index_topk"})) return block;
  block.selected = config.number({"index_topk"});
  const std::string indexer = word_of(entry_of(config.get({"indexer_types"}), layer, "full"));
  block.index_heads = indexer == "full" ? config.number({"index_n_heads"}) : indexer == "shared" ? 0 : kUnknown;
  if (indexer != "full" && indexer != "shared")
    config.doubt("indexer_types has an entry that is neither full nor shared");
  return block;
}

/// In V4 each layer compresses for itself, and those of ratio 4 select by an index, with overlapping entries. In
/// V4.1 a few source layers compress and index for the rest.
AttentionBlock compressed_block(const Config& config, int layer) {
  constexpr double kSelectingRatio = 4;
  AttentionBlock block{.kind = BlockKind::kCompressed};
  block.heads = query_heads(config);
  block.key_width = config.number({"head_dim"});
  block.rope_width = config.number({"qk_rope_head_dim"});
  block.q_rank = config.number({"q_lora_rank"});
  block.out_groups = config.number({"o_groups"});
  block.out_rank = config.number({"o_lora_rank"});
  block.window = window_of(config);
  const Json ratio = entry_of(config.get({"compress_ratios"}), layer, Json());
  block.ratio = ratio.is_number_unsigned() ? ratio.get<double>() : kUnknown;
  if (block.ratio == 0) return block;
  block.compressor = 2 * block.key_width;
  if (block.ratio > kSelectingRatio) return block;
  block.selected = config.number({"index_topk"});
  block.index_heads = config.number({"index_n_heads"});
  block.compressor = (block.ratio == kSelectingRatio ? 4 : 2) * (block.key_width + kIndexWidth);
  if (config.has({"kv_source_layer_ids"}) && !config.lists({"kv_source_layer_ids"}, layer)) block.compressor = 0;
  if (config.has({"index_source_layer_ids"}) && !config.lists({"index_source_layer_ids"}, layer))
    block.index_heads = 0;
  if (block.index_heads > 0 && layer > config.number({"candidate_source_layer_id"}))
    block.index_scan = config.number({"candidate_topk_blocks"}) * config.number({"candidate_block_size"});
  return block;
}

AttentionBlock recurrent_block(const Config& config) {
  AttentionBlock block{.kind = BlockKind::kLinear};
  if (const Json& kda = config.get({"linear_attn_config"}); kda.is_object()) {
    const auto size = [&](std::string_view name) {
      return member(kda, name).is_number() ? member(kda, name).get<double>() : kUnknown;
    };
    block.heads = block.kv_heads = size("num_heads");
    block.key_width = block.value_width = size("head_dim");
    block.extra = block.key_width + block.heads;
  } else if (config.has({"linear_num_value_heads"})) {
    block.heads = config.number({"linear_num_value_heads"});
    block.kv_heads = config.number({"linear_num_key_heads"});
    block.key_width = config.number({"linear_key_head_dim", "linear_value_head_dim"});
    block.value_width = config.number({"linear_value_head_dim"});
    block.extra = 2 * block.heads;
  } else {
    // Mamba-2's B and C stand for keys and queries, and each head has a time step.
    block.heads = block.extra = config.number({"mamba_num_heads", "mamba_n_heads"});
    block.kv_heads = config.number({"mamba_n_groups", "n_groups"});
    block.key_width = config.number({"ssm_state_size", "mamba_d_state"});
    block.value_width = config.number({"mamba_head_dim", "mamba_d_head"});
  }
  return block;
}

AttentionBlock block_of(const Config& config, int layer, LayerParts::Mixer mixer) {
  if (mixer == LayerParts::Mixer::kRecurrent) return recurrent_block(config);
  if (config.has({"compress_ratios"})) return compressed_block(config, layer);
  const bool sliding = mixer == LayerParts::Mixer::kSliding;
  AttentionBlock block =
      config.number({"kv_lora_rank"}) > 0 ? latent_block(config, layer) : grouped_block(config, layer, sliding);
  if (sliding) block.window = window_of(config);
  return block;
}

/// Adds layers to the block that they are like, or as a new one.
void gather(std::vector<AttentionBlock>& blocks, AttentionBlock block, double layers) {
  for (AttentionBlock& known : blocks) {
    block.layers = known.layers;
    if (block != known) continue;
    known.layers += layers;
    return;
  }
  block.layers = layers;
  blocks.push_back(block);
}

void set_if_complete(Row& row, Field key, std::span<const AttentionBlock> blocks) {
  if (!blocks.empty() && std::ranges::all_of(blocks, is_complete)) row.set_text(key, format_attention(blocks));
}

/// Keys that repeat what others say, or describe a part too small to price.
void pass_over_details(const Config& config) {
  static_cast<void>(config.has({"head_dim", "num_key_value_heads", "n_kv_heads", "qk_head_dim",
                                "attn_res_block_size", "chunk_size", "mamba_chunk_size", "mamba_d_conv",
                                "mamba_expand", "sparse_score_type", "sparse_disable_index_value"}));
  if (config.get({"use_sliding_window"}) == false) static_cast<void>(config.has({"sliding_window"}));
  if (config.number_or({"index_head_dim", "indexer_head_dim", "sparse_index_dim"}, kIndexWidth) != kIndexWidth)
    config.doubt(fmt::format("index_head_dim is not {}, the width at which the index is priced", kIndexWidth));
}

}  // namespace

void read_attention(const Config& config, std::span<const LayerParts> layers, Row& row) {
  using Mixer = LayerParts::Mixer;
  pass_over_details(config);
  const double blocks_in_layer = has_double_layers(config) ? 2 : 1;
  std::vector<AttentionBlock> blocks;
  bool understood = true;
  for (int layer = 0; layer < std::ssize(layers); ++layer) {
    const Mixer mixer = layers[layer].mixer;
    understood = understood && mixer != Mixer::kUnknown;
    if (mixer == Mixer::kNone || mixer == Mixer::kUnknown) continue;
    const AttentionBlock block = block_of(config, layer, mixer);
    gather(blocks, block, blocks_in_layer);
  }
  if (!understood || layers.empty()) return;
  set_if_complete(row, "attention", blocks);

  if (!config.has({"compress_ratios"})) {
    row.fill("kv_format", intern("bf16"));
    const double bytes = cache_bytes_per_token(blocks, find_named(kCacheFormats, row.text("kv_format")));
    if (bytes <= Field("kv_bytes_per_token")->most) row["kv_bytes_per_token"] = bytes;
    return;
  }
  // The config does not show how a compressed cache is laid out, so its bytes are asked for. Its format goes with
  // the family: V4.1, which has source layers, keeps it in FP4.
  row.fill("kv_format", intern(config.has({"kv_source_layer_ids"}) ? "fp4" : "fp8"));
  if (!config.has({"dspark_n_routed_experts"})) return;
  std::vector<AttentionBlock> drafter;
  for (int stage = 0; stage < row["drafter_layers"]; ++stage)
    gather(drafter, compressed_block(config, static_cast<int>(layers.size()) + stage), 1);
  set_if_complete(row, "drafter_attention", drafter);
}

}  // namespace moecarlo
