#include "io/config/models/modules.hpp"

#include "io/config/models/config.hpp"
#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

bool is_of_other_model(std::string_view name) { return contains_any(name, "mtp nextn visual vision audio"); }

/// Whether a pattern such as "re:.*ffn.*_proj$" reaches from an MLP down to the matrices of its experts.
bool reaches_into_mlp(std::string_view name) {
  for (const std::string_view mlp : {"mlp", "ffn", "moe", "feed_forward"}) {
    const size_t at = name.find(mlp);
    if (at == std::string_view::npos) continue;
    std::string_view rest = name.substr(at + mlp.size());
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of("\\.")));
    if (!rest.starts_with('*') && !rest.starts_with('+')) continue;
    // What follows may be the router's name.
    return rest.size() <= 2 || contains_any(rest, "proj w1 w2 w3 w[");
  }
  return false;
}

}  // namespace

bool names_experts(std::string_view name) {
  return (contains(name, "experts") || reaches_into_mlp(name)) && !contains(name, "shared") &&
         !is_of_other_model(name);
}

bool names_attention_output(std::string_view name) {
  const bool names_output = contains_any(name, "o_proj out_proj |o) |o| (o| wo");
  const bool other_part = contains_any(name, "index norm") || (contains_any(name, "proj wq wk") && !names_output);
  // Linear attention is often left out alone, and is the lesser part.
  return contains_any(name, "attn attention mixer") && !contains(name, "linear_att") && !other_part &&
         !is_of_other_model(name);
}

bool names_some(std::string_view name) {
  std::string rest(name);
  for (const std::string_view any : {"[0_9]+", "[0_9]*", "w[123]", "w1", "w2", "w3"}) {
    for (size_t at = 0; (at = rest.find(any)) != std::string::npos;) rest.erase(at, any.size());
  }
  return rest.find_first_of("0123456789") != std::string::npos;
}

}  // namespace moecarlo
