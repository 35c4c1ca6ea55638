#include "io/config/models/model_config.hpp"

#include "io/config/keys/layer_list.hpp"
#include "io/config/models/attention.hpp"
#include "io/config/models/formats.hpp"

namespace moecarlo {
namespace {

void read_key(const Config& config, Row& row, Field key, Config::Names names) {
  row[key] = config.number(names, static_cast<int>(key->least), static_cast<int>(key->most));
}

void read_experts(const Config& config, Row& row) {
  const Config::Names experts{"n_routed_experts", "num_experts", "num_local_experts", "moe_num_experts",
                              "num_routed_experts"};
  const Config::Names top_k{"num_experts_per_tok",
                            "num_experts_per_token",
                            "experts_per_token",
                            "n_activated_experts",
                            "top_k_experts",
                            "moe_k",
                            "moe_topk",
                            "moe_top_k"};
  if (!config.has(experts) && !config.has(top_k)) {
    refuse("it is not the config of an MoE model: it has no n_routed_experts, num_experts or num_local_experts");
  }
  read_key(config, row, "experts", experts);
  read_key(config, row, "top_k", top_k);
  read_key(config, row, "zero_experts", {"zero_expert_num"});
  if (config.word({"zero_expert_type"}) == "ffn")
    config.doubt("zero_expert_type says that those experts are not free");
  read_key(config, row, "hidden",
           {"routed_expert_hidden_size", "moe_latent_size", "hidden_size", "dim", "d_model"});
  read_key(config, row, "expert_width",
           {"moe_intermediate_size", "moe_inter_dim", "expert_ffn_hidden_size", "expert_hidden_dim",
            "expert_intermediate_size", "intermediate_size", "ffn_hidden_size"});
  if (is_one_of(config.word({"mlp_hidden_act"}), {"relu2", "relu", "squared_relu"})) row["expert_matrices"] = 2;
  const Config::Names groups{"n_group", "num_expert_group", "n_expert_groups", "num_expert_groups"};
  const Config::Names kept{"topk_group", "n_limited_groups", "num_expert_groups_per_tok", "num_limited_groups"};
  if (config.has(kept) && config.number(groups) > 1) {
    read_key(config, row, "groups", groups);
    read_key(config, row, "groups_kept", kept);
  } else if (config.number(groups) > 1) {
    read_key(config, row, "groups", groups);
  }
  // Layers that route by hash are sampled like any other, as the manual says.
  static_cast<void>(config.has({"num_hash_layers"}));
}

void read_drafter(const Config& config, Row& row) {
  const Config::Names stages{"num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules",
                             "num_mtp_layers"};
  if (config.number_or({"mtp_transformer_layers"}, 1) > 1)
    config.doubt("mtp_transformer_layers is above 1, and a drafter's pass is priced as one layer");
  static_cast<void>(
      config.has({"use_mtp", "dspark_block_size", "dspark_target_layer_ids"}));  // how it drafts, not its size
  if (!(config.number(stages) > 0)) return;
  read_key(config, row, "drafter_layers", stages);
  read_key(config, row, "drafter_experts", {"dspark_n_routed_experts"});
  read_key(config, row, "drafter_top_k", {"dspark_num_experts_per_tok"});
  row.fill("drafter_experts", row["experts"]);
  row.fill("drafter_top_k", row["top_k"]);
}

void read_moe_layers(const Config& config, std::span<const LayerParts> layers, Row& row) {
  using Mlp = LayerParts::Mlp;
  const auto count = [&](Mlp mlp) {
    return static_cast<double>(std::ranges::count(layers, mlp, &LayerParts::mlp));
  };
  if (layers.empty() || count(Mlp::kUnknown) > 0) return;
  if (count(Mlp::kMoe) == 0) refuse("none of its {} layers is an MoE layer", layers.size());
  std::vector<int32_t> others;
  for (int layer = 0; layer < std::ssize(layers); ++layer) {
    if (layers[layer].mlp != Mlp::kMoe) others.push_back(layer);
  }
  row["layers"] = count(Mlp::kMoe);
  row.set_text("dense_layers", format_layer_list(others));
  const double mlps = has_double_layers(config) ? 2 * row["layers"] : count(Mlp::kDense);
  if (mlps != static_cast<double>(others.size())) row["dense_mlps"] = mlps;
  const Config::Names width{"dense_intermediate_size", "intermediate_size_mlp",
                            "intermediate_size",       "inter_dim",
                            "ffn_hidden_size",         "hidden_dim"};
  if (config.has(width) && mlps > 0) read_key(config, row, "dense_width", width);
}

void read_backbone(const Config& config, Row& row) {
  read_key(config, row, "model_width", {"hidden_size", "dim", "d_model"});
  if (row["model_width"] == row["hidden"]) row.clear("model_width");
  read_key(config, row, "vocabulary", {"vocab_size"});
  read_key(config, row, "hyper_connections", {"hc_mult", "hc_count"});
  // Every MoE layer of Llama 4 has a shared expert, and every one of Gemma 4 a dense MLP, which no key says.
  const double unstated = contains(config.word({"model_type"}), "llama4") ? 1 : 0;
  const double shared = config.number_or(
      {"n_shared_experts", "num_shared_experts", "moe_num_shared_experts", "num_shared_expert"}, unstated);
  const double usual = config.is_true({"enable_moe_block"}) ? config.number({"intermediate_size"})
                       : shared == 0                        ? 0
                                                            : shared * row["expert_width"];
  const double width = config.number_or({"shared_expert_intermediate_size", "shared_intermediate_size",
                                         "moe_shared_expert_intermediate_size", "share_expert_dim"},
                                        usual);
  if (width <= Field("shared_width")->most) row["shared_width"] = width;
}

/// Under YaRN the engines allow the original length times its factor, which some configs leave unsaid.
void read_longest_context(const Config& config, Row& row) {
  const auto number = [](const Json& value) { return value.is_number() ? value.get<double>() : kUnknown; };
  const Json& scaling = config.get({"rope_scaling", "rope_parameters"});
  const double stretched =
      number(member(scaling, "factor")) * number(member(scaling, "original_max_position_embeddings"));
  const double longest = std::floor(std::fmax(number(config.get({"max_position_embeddings"})), stretched));
  if (longest >= 1 && longest <= Field("max_context")->most) row["max_context"] = longest;
}

}  // namespace

KeyFile read_model_config(std::string_view json, std::string_view quantization) {
  const Config config(json);
  KeyFile model;
  read_experts(config, model.row);
  read_drafter(config, model.row);
  const std::vector<LayerParts> layers = read_layers(config);
  read_moe_layers(config, layers, model.row);
  const Json beside =
      quantization.empty() ? Json() : located("hf_quant_config.json", [&] { return parse_json(quantization); });
  read_formats(config, beside, model.row);
  read_attention(config, layers, model.row);
  read_backbone(config, model.row);
  read_longest_context(config, model.row);
  model.is_config = true;
  model.model_type = config.outer_word("model_type");
  model.warnings = config.doubts();
  return model;
}

}  // namespace moecarlo
