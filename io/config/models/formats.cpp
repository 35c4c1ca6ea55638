#include "io/config/models/formats.hpp"

#include "analysis/cost/model.hpp"
#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

using Formats = std::set<std::string_view>;

/// Empty if the words name no format that can be priced.
std::string_view format_named(std::string_view words, const Json& bits = Json()) {
  if (contains(words, "nvfp4")) return "nvfp4";
  if (contains(words, "fp4")) return "mxfp4";
  if (contains(words, "int4") || words.starts_with("w4a") || bits == 4) return "int4";
  if (contains(words, "fp8") || contains(words, "float8")) return "fp8";
  return is_one_of(words, {"bfloat16", "float16", "bf16", "fp16"}) ? "bf16" : "";
}

/// Of an entry of config_groups. NVFP4 has a scale for 16 weights, and MXFP4 for 32.
std::string_view group_format(const Json& group) {
  constexpr int kNvfp4Group = 16;
  const Json& weights = member(group, "weights");
  const Json& bits = member(weights, "num_bits");
  if (word_of(member(weights, "type")) != "float") return bits == 4 ? "int4" : "";
  if (bits == 4) return member(weights, "group_size") == kNvfp4Group ? "nvfp4" : "mxfp4";
  return bits == 8 ? "fp8" : "";
}

// Tests of a module's name, or of a pattern for names.
bool names_experts(std::string_view name) {
  return contains(name, "experts") && !contains(name, "shared") && !contains(name, "mtp");
}
bool names_attention_output(std::string_view name) {
  const bool other_part =
      (contains(name, "proj") && !contains(name, "o_proj")) || contains(name, "index") || contains(name, "norm");
  return (contains(name, "self_attn") || contains(name, "mixer")) && !other_part && !contains(name, "mtp");
}

template <class Test>
bool any_name(const Json& names, const Test& test) {
  return names.is_array() &&
         std::any_of(names.begin(), names.end(), [&](const Json& name) { return test(word_of(name)); });
}

/// The formats of the modules that pass the test, where a checkpoint gives formats module by module. A group that
/// targets every Linear serves where none names them.
template <class Test>
std::optional<Formats> formats_by_module(const Json& quantization, const Test& test) {
  const Json& groups = member(quantization, "config_groups");
  const Json& modules = member(quantization, "quantized_layers");
  if (!groups.is_object() && !modules.is_object()) return std::nullopt;
  Formats named;
  Formats general;
  for (const Json& group : groups) {
    const Json& targets = member(group, "targets");
    if (any_name(targets, test)) named.insert(group_format(group));
    if (targets.empty() || any_name(targets, [](const std::string& name) { return name == "linear"; }))
      general.insert(group_format(group));
  }
  for (const auto& module : modules.items()) {
    if (test(plain_name(module.key()))) named.insert(format_named(word_of(member(module.value(), "quant_algo"))));
  }
  return named.empty() ? general : named;
}

std::string_view overall_format(const Json& quantization) {
  const Json& quark = member(member(member(quantization, "global_quant_config"), "weight"), "dtype");
  return format_named(word_of(member(quantization, "quant_algo")) + word_of(member(quantization, "quant_method")) +
                          word_of(member(quantization, "format")) + word_of(quark),
                      member(quantization, "bits"));
}

/// Whether the test passes a module that is left unquantised. One layer's alone, often the drafter's, does not
/// count.
template <class Test>
bool is_left_out(const Json& quantization, const Test& test) {
  int layers = 0;
  for (const std::string_view list :
       {"ignore", "exclude_modules", "modules_to_not_convert", "ignored_layers", "exclude"}) {
    for (const Json& entry : member(quantization, list)) {
      const std::string name = word_of(entry);
      if (test(name)) layers += name.find_first_of("0123456789") == std::string::npos ? 2 : 1;
    }
  }
  return layers > 1;
}

std::string_view expert_format(const Config& config, const Json& quantization) {
  const Json& own_type =
      config.has({"expert_dtype"}) ? config.get({"expert_dtype"}) : member(quantization, "expert_dtype");
  // NVIDIA's requantised checkpoints keep the original's expert_dtype.
  if (contains(word_of(member(quantization, "moe_quant_algo")) + word_of(member(quantization, "quant_algo")),
               "nvfp4"))
    return "nvfp4";
  const auto by_module = formats_by_module(quantization, names_experts);
  if (by_module && by_module->size() == 1) return *by_module->begin();
  if (!own_type.is_null()) return format_named(word_of(own_type));
  if (quantization.is_null()) return format_named(config.word({"torch_dtype", "dtype"}));
  const auto names_all_experts = [](const std::string& name) {
    return names_experts(name) && name.find_first_of("0123456789") == std::string::npos;
  };
  return by_module || is_left_out(quantization, names_all_experts) ? "" : overall_format(quantization);
}

/// The format of attention's output projection, which stands for the weights outside routed experts.
std::string_view dense_format(const Config& config, const Json& quantization) {
  const std::string_view unquantised = format_named(config.word({"torch_dtype", "dtype"}));
  if (quantization.is_null()) return unquantised;
  if (is_left_out(quantization, names_attention_output)) return "bf16";
  const auto by_module = formats_by_module(quantization, names_attention_output);
  if (!by_module) return overall_format(quantization);
  if (by_module->empty()) return word_of(member(quantization, "quant_method")) == "fp8" ? "fp8" : unquantised;
  return by_module->size() == 1 ? *by_module->begin() : "";
}

}  // namespace

void read_formats(const Config& config, const Json& beside, Row& row) {
  const Json& inside = config.get({"quantization_config", "compression_config", "quantization"});
  const Json& nested = member(beside, "quantization");
  const Json& quantization = !nested.is_null() ? nested : !beside.is_null() ? beside : inside;
  row.set_text("weight_format", expert_format(config, quantization));
  if (!row.has("weight_format") && !quantization.is_null())
    config.doubt("its quantization gives the experts no single format that can be priced; give weight_format");
  if (const auto dense = dense_format(config, quantization); is_one_of(dense, names_of(kDenseFormats)))
    row.set_text("dense_format", dense);
}

}  // namespace moecarlo
