#include "io/config/models/layers.hpp"

#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

using Mixer = LayerParts::Mixer;
using Mlp = LayerParts::Mlp;

/// The keys that list each layer's type, under their several names.
struct LayerList {
  std::string_view name;
  const Json* entries = nullptr;

  LayerList(const Config& config, Config::Names names) {
    for (const std::string_view one : names) {
      if (const Json& value = config.get({one}); entries == nullptr && (value.is_array() || value.is_string()))
        std::tie(name, entries) = std::pair(one, &value);
    }
  }
  explicit operator bool() const { return entries != nullptr; }
  [[nodiscard]] size_t size() const {
    return entries == nullptr     ? 0
           : entries->is_string() ? entries->get_ref<const std::string&>().size()
                                  : entries->size();
  }
  /// In lower case. Text is a list of letters.
  [[nodiscard]] std::string at(size_t layer) const {
    if (layer >= size()) return "";
    if (entries->is_string()) return plain_name(entries->get_ref<const std::string&>().substr(layer, 1));
    const Json& entry = (*entries)[layer];
    if (entry.is_boolean()) return entry.get<bool>() ? "1" : "0";
    return entry.is_string() ? word_of(entry) : entry == 1 ? "1" : entry == 0 ? "0" : dump(entry);
  }
  void doubt(const Config& config, size_t layer) const {
    config.doubt(layer < size()
                     ? fmt::format("{} has the entry {}, which is not understood", name, quote(at(layer)))
                     : fmt::format("{} has only {} entries, which is fewer than the layers", name, size()));
  }
};

Mixer mixer_named(std::string_view word) {
  if (is_one_of(word, {"full_attention", "attention", "global_attention", "global", "full",
                       "deepseek_sparse_attention", "*"}))
    return Mixer::kFull;
  if (is_one_of(word, {"sliding_attention", "sliding_window", "local_attention", "chunked_attention", "sliding"}))
    return Mixer::kSliding;
  if (is_one_of(word, {"linear_attention", "mamba", "mamba2", "conv", "m"})) return Mixer::kRecurrent;
  return Mixer::kUnknown;
}

/// Layers `offset`, `offset + period` and so on. An unknown period has none.
bool is_on_beat(int layer, double period, double offset) { return std::fmod(layer - offset, period) == 0; }

Mixer mixer_of(const Config& config, int layer) {
  const auto full_if = [](bool full, Mixer other) { return full ? Mixer::kFull : other; };
  // Keys that some configs give beside a list, and others in place of it.
  const double full_interval = config.number({"full_attention_interval", "layer_group_size"}, 1);
  const double global_interval = config.number({"global_attn_every_n_layers"}, 1);
  const double first_sliding = config.number({"max_window_layers"});
  const bool uses_window = config.is_true({"use_sliding_window"});
  if (const LayerList types(config, {"layer_types"}); types) {
    // compress_ratios describes such layers in full.
    const Mixer mixer = config.has({"compress_ratios"}) ? Mixer::kFull : mixer_named(types.at(layer));
    if (mixer == Mixer::kUnknown) types.doubt(config, layer);
    return mixer;
  }
  if (const LayerList flags(config, {"hybrid_layer_pattern", "attn_type_list"}); flags) {
    const std::string flag = flags.at(layer);
    if (flag == "0" || flag == "1")
      return flags.name == "attn_type_list" ? full_if(flag == "1", Mixer::kRecurrent)
                                            : full_if(flag == "0", Mixer::kSliding);
    flags.doubt(config, layer);
    return Mixer::kUnknown;
  }
  if (const Json& full = member(config.get({"linear_attn_config"}), "full_attn_layers"); full.is_array())
    return full_if(std::find(full.begin(), full.end(), layer + 1) != full.end(),
                   Mixer::kRecurrent);  // counted from 1
  if (config.has({"linear_attn_config"})) {
    config.doubt("linear_attn_config has no full_attn_layers");
    return Mixer::kUnknown;
  }
  if (config.has({"attn_layer_period"})) {
    return full_if(
        is_on_beat(layer, config.number({"attn_layer_period"}, 1), config.number_or({"attn_layer_offset"}, 0)),
        Mixer::kRecurrent);
  }
  if (is_known(full_interval)) return full_if(is_on_beat(layer, full_interval, -1), Mixer::kRecurrent);
  if (is_known(global_interval)) return full_if(is_on_beat(layer, global_interval, -1), Mixer::kSliding);
  if (config.has({"attention_chunk_size"})) {
    constexpr double kLlama4Period = 4;
    return full_if(is_on_beat(layer, kLlama4Period, -1), Mixer::kSliding);
  }
  return full_if(!uses_window || layer < first_sliding, Mixer::kSliding);
}

Mlp mlp_of(const Config& config, int layer) {
  bool moe =
      layer >=
      config.number_or({"first_k_dense_replace", "n_dense_layers", "num_dense_layers", "moe_layer_num_skipped"}, 0);
  const auto only_if = [&](bool condition) { moe = moe && condition; };
  only_if(layer >= config.number_or({"moe_layer_start_index"}, 0));
  if (const Json& last = config.get({"moe_layer_end_index"}); last != -1)
    only_if(layer <= config.number_or({"moe_layer_end_index"}, layer));
  only_if(!config.lists({"mlp_only_layers"}, layer));
  only_if(!config.has({"moe_layers", "moe_layers_enum"}) || config.lists({"moe_layers", "moe_layers_enum"}, layer));
  for (const std::string_view step : {"decoder_sparse_step", "interleave_moe_layer_step", "moe_layer_interval"})
    only_if(is_on_beat(layer, config.number_or({step}, 1, 1), -1));
  only_if(is_on_beat(layer, config.number_or({"expert_layer_period"}, 1, 1),
                     config.number_or({"expert_layer_offset"}, 0)));
  if (!config.get({"moe_layer_freq"}).is_array())
    only_if(is_on_beat(layer, config.number_or({"moe_layer_freq"}, 1, 1), 0));
  if (const LayerList types(config, {"mlp_layer_types", "is_moe_layer", "moe_layer_freq"});
      types && types.entries->is_array()) {
    if (is_one_of(types.at(layer), {"dense", "mlp", "0"})) return Mlp::kDense;
    if (is_one_of(types.at(layer), {"sparse", "moe", "hash_moe", "1"})) return moe ? Mlp::kMoe : Mlp::kDense;
    types.doubt(config, layer);
    return Mlp::kUnknown;
  }
  return moe ? Mlp::kMoe : Mlp::kDense;
}

/// In Nemotron-H's stack each layer is a mixer or an MLP. Where no entry is an MLP, each names a whole layer's
/// mixer.
LayerParts hybrid_layer(const Config& config, const LayerList& stack, int layer, bool lists_mlps) {
  const std::string word = stack.at(layer);
  if (is_one_of(word, {"e", "moe"})) return {Mixer::kNone, Mlp::kMoe};
  if (is_one_of(word, {"_", "mlp"})) return {Mixer::kNone, Mlp::kDense};  // "-", as plain_name has it
  const Mixer mixer = mixer_named(word);
  if (mixer == Mixer::kUnknown) stack.doubt(config, layer);
  if (!lists_mlps) return {mixer, mlp_of(config, layer)};
  return {mixer, mixer == Mixer::kUnknown ? Mlp::kUnknown : Mlp::kNone};
}

}  // namespace

std::vector<LayerParts> read_layers(const Config& config) {
  const LayerList stack(config, {"hybrid_override_pattern", "layers_block_type"});
  double total = config.number({"num_hidden_layers", "n_layers", "num_layers", "n_layer"}, 1, kMaxLayers);
  if (!is_known(total)) total = stack.size() <= kMaxLayers ? static_cast<double>(stack.size()) : 0;
  std::vector<LayerParts> layers(static_cast<size_t>(total));
  bool lists_mlps = stack.name == "hybrid_override_pattern";
  for (size_t layer = 0; layer < layers.size(); ++layer)
    lists_mlps = lists_mlps || is_one_of(stack.at(layer), {"moe", "mlp"});
  for (int layer = 0; layer < total; ++layer) {
    layers[layer] = stack ? hybrid_layer(config, stack, layer, lists_mlps)
                          : LayerParts{mixer_of(config, layer), mlp_of(config, layer)};
  }
  return layers;
}

}  // namespace moecarlo
