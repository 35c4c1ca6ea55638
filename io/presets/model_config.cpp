#include "io/keys/layer_list.hpp"
#include "io/presets/presets.hpp"
#include "io/text/json.hpp"
#include "io/text/words.hpp"

namespace moecarlo {
namespace {

using Names = std::initializer_list<std::string_view>;

/// A config.json, whose keys lie under `text_config` or at the top.
class Config {
 public:
  explicit Config(std::string_view text) : top_(parse_json(text)) {}

  [[nodiscard]] std::pair<std::string_view, const Json*> find(Names names) const {
    for (const std::string_view name : names) {
      for (const Json* level : {&member(top_, "text_config"), &top_}) {
        if (const Json& value = member(*level, name); !value.is_null()) return {name, &value};
      }
    }
    return {"", &member(Json(), "")};
  }
  [[nodiscard]] const Json& get(Names names) const { return *find(names).second; }

  /// Unknown if none of the names is there.
  [[nodiscard]] double number(Names names, int least = 0, int most = 10'000'000) const {
    const auto [name, value] = find(names);
    return value->is_null() ? kUnknown : whole_number(*value, name, least, most);
  }
  [[nodiscard]] int number_or(Names names, int otherwise, int least) const {
    const double value = number(names, least);
    return std::isnan(value) ? otherwise : static_cast<int>(value);
  }
  void read(Row& row, Field key, Names names) const {
    row[key] = number(names, static_cast<int>(key->least), static_cast<int>(key->most));
  }

 private:
  Json top_;
};

std::string word_of(const Json& value) { return value.is_string() ? plain_name(value.get<std::string>()) : ""; }
bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_moe(const Config& config, int layer) {
  if (const std::string pattern = word_of(config.get({"hybrid_override_pattern"})); !pattern.empty()) {
    return layer < std::ssize(pattern) && pattern[layer] == 'e';
  }
  const Json& dense = config.get({"mlp_only_layers"});
  if (dense.is_array() && std::find(dense.begin(), dense.end(), Json(layer)) != dense.end()) return false;
  if (layer < config.number_or({"first_k_dense_replace", "n_dense_layers"}, 0, 0)) return false;
  if (const Json& flags = config.get({"moe_layer_freq"}); flags.is_array()) {
    return layer < std::ssize(flags) && whole_number(flags[layer], "an entry of moe_layer_freq", 0, 1) == 1;
  }
  return layer % config.number_or({"moe_layer_freq"}, 1, 1) == 0 &&
         (layer + 1) % config.number_or({"decoder_sparse_step"}, 1, 1) == 0 &&
         (layer + 1) % config.number_or({"interleave_moe_layer_step"}, 1, 1) == 0;
}

/// Empty if the format is not one that can be priced.
std::string_view format_named(std::string_view words) {
  if (contains(words, "nvfp4")) return "nvfp4";
  if (contains(words, "fp4")) return "mxfp4";
  if (contains(words, "fp8") || contains(words, "float8")) return "fp8";
  return is_one_of(words, {"bfloat16", "float16", "bf16", "fp16"}) ? "bf16" : "";
}

std::string_view weight_format(const Config& config) {
  const Json& quantization = config.get({"quantization_config"});
  // NVIDIA's requantised checkpoints keep the original's expert_dtype.
  const std::string algorithm =
      word_of(member(quantization, "moe_quant_algo")) + word_of(member(quantization, "quant_algo"));
  if (contains(algorithm, "nvfp4")) return "nvfp4";
  for (const Json* type : {&config.get({"expert_dtype"}), &member(quantization, "expert_dtype")}) {
    if (!type->is_null()) return format_named(word_of(*type));
  }
  if (quantization.is_null()) return format_named(word_of(config.get({"torch_dtype", "dtype"})));
  const Json& weights = member(member(member(quantization, "config_groups"), "group_0"), "weights");
  if (word_of(member(weights, "type")) == "float" && member(weights, "num_bits") == 8) return "fp8";
  return format_named(algorithm + word_of(member(quantization, "quant_method")) +
                      word_of(member(quantization, "format")));
}

/// At BF16, for the layers whose cache grows with the context. Compressed and hybrid caches are not worked out.
double kv_bytes_per_token(const Config& config, int layers) {
  if (!config.get({"compress_ratios", "hybrid_override_pattern"}).is_null()) return kUnknown;
  double growing = layers;
  if (const Json& types = config.get({"layer_types"}); types.is_array()) {
    growing = static_cast<double>(std::count(types.begin(), types.end(), Json("full_attention")));
  } else if (const Json& full = member(config.get({"linear_attn_config"}), "full_attn_layers"); full.is_array()) {
    growing = static_cast<double>(full.size());
  } else {
    growing = std::floor(growing / config.number_or({"full_attention_interval"}, 1, 1));
  }
  if (const double rank = config.number({"kv_lora_rank"}); rank > 0) {
    return 2 * growing * (rank + config.number({"qk_rope_head_dim"}));
  }
  double head = config.number({"head_dim"});
  if (std::isnan(head))
    head = config.number({"hidden_size", "dim"}) / config.number({"num_attention_heads", "n_heads"}, 1);
  return 4 * growing * head * config.number({"num_key_value_heads", "n_kv_heads", "num_attention_heads"});
}

}  // namespace

Row read_model_config(std::string_view json) {
  const Config config(json);
  Row row;
  config.read(row, "experts", {"n_routed_experts", "num_experts", "num_local_experts"});
  config.read(row, "top_k",
              {"num_experts_per_tok", "num_experts_per_token", "experts_per_token", "n_activated_experts",
               "top_k_experts"});
  if (!row.has("experts") && !row.has("top_k")) {
    refuse("it is not the config of an MoE model: it has no n_routed_experts, num_experts or num_local_experts");
  }
  config.read(row, "hidden", {"routed_expert_hidden_size", "moe_latent_size", "hidden_size", "dim"});
  config.read(row, "expert_width", {"moe_intermediate_size", "moe_inter_dim", "intermediate_size"});
  row.set_text("weight_format", weight_format(config));
  if (config.number({"n_group", "num_expert_group", "n_expert_groups"}) > 1) {
    config.read(row, "groups", {"n_group", "num_expert_group", "n_expert_groups"});
    config.read(row, "groups_kept", {"topk_group", "n_limited_groups"});
  }

  double total = config.number({"num_hidden_layers", "n_layers"}, 1, kMaxLayers);
  const auto pattern = std::ssize(word_of(config.get({"hybrid_override_pattern"})));
  if (std::isnan(total) && pattern > 0 && pattern <= kMaxLayers) total = static_cast<double>(pattern);
  if (!std::isnan(total)) {
    std::vector<int32_t> dense;
    for (int layer = 0; layer < total; ++layer) {
      if (!is_moe(config, layer)) dense.push_back(layer);
    }
    row["layers"] = total - static_cast<double>(dense.size());
    if (row["layers"] == 0) refuse("none of its {} layers is an MoE layer", total);
    row.set_text("dense_layers", format_layer_list(dense));
    row["kv_bytes_per_token"] = kv_bytes_per_token(config, static_cast<int>(total));
    if (row["kv_bytes_per_token"] > Field("kv_bytes_per_token")->most) row.clear("kv_bytes_per_token");
  }

  if (config.number({"num_nextn_predict_layers"}) > 0) {
    config.read(row, "drafter_layers", {"num_nextn_predict_layers"});
    config.read(row, "drafter_experts", {"dspark_n_routed_experts"});
    config.read(row, "drafter_top_k", {"dspark_num_experts_per_tok"});
    row.fill("drafter_experts", row["experts"]);
    row.fill("drafter_top_k", row["top_k"]);
  }
  return row;
}

}  // namespace moecarlo
