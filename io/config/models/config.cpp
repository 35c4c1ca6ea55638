#include "io/config/models/config.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

/// Python writes Infinity and NaN, which JSON lacks. They become null.
std::string as_strict_json(std::string_view text) {
  std::string strict;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto is_next = [&](std::string_view word) { return !in_string && text.substr(at).starts_with(word); };
    static constexpr std::array<std::string_view, 3> kWords{"-Infinity", "Infinity", "NaN"};
    if (const auto* word = std::ranges::find_if(kWords, is_next); word != kWords.end()) {
      strict += "null";
      at += word->size() - 1;
      continue;
    }
    strict += text[at];
    if (text[at] == '"') in_string = !in_string;
    if (in_string && text[at] == '\\' && at + 1 < text.size()) strict += text[++at];
  }
  return strict;
}

/// Whether a key's name speaks of something that decides time or memory, and not merely of numerics or training.
bool may_matter(std::string_view name) {
  constexpr std::string_view kShapes =
      "layer expert moe attn attention kv_ head window chunk mamba ssm linear sparse dense mlp ffn intermediate "
      "shared mtp nextn topk top_k_ quant hybrid block pattern index compress lora latent swa engram hc_ hyper";
  constexpr std::string_view kNumerics =
      "norm eps dropout pdrop bias loss rope rotary scal coef init output_router output_attentions jitter noise "
      "softcap multiplier temperature _act activation conv_kernel dtype implementation kernels token ignore_ "
      "topk_method grouped_topk sink gating clip limit capacity image video vision audio chunk_size_feed nope "
      "sinkhorn";
  return contains_any(name, kShapes) && !contains_any(name, kNumerics);
}

}  // namespace

bool contains_any(std::string_view text, std::string_view parts) {
  return std::ranges::any_of(split(parts, ' '), [&](std::string_view part) { return contains(text, part); });
}

bool is_switched_off(const Json& value) { return value.is_null() || value == false || value == 0 || value.empty(); }

std::string word_of(const Json& value) { return value.is_string() ? plain_name(value.get<std::string>()) : ""; }

Config::Config(std::string_view text) : top_(parse_json(as_strict_json(text))), levels_{&top_} {
  constexpr std::array<std::string_view, 10> kParts{
      "thinker_config", "text_config", "language_config", "llm_config",       "moe",
      "moe_config",     "ffn_config",  "attn_config",     "attention_config", "sparse_attention_config"};
  for (size_t level = 0; level < levels_.size(); ++level) {
    for (const std::string_view name : kParts) {
      const Json& part = member(*levels_[level], name);
      if (!part.is_object()) continue;
      levels_.push_back(&part);
      asked_.emplace(name);
    }
  }
  std::ranges::reverse(levels_);
}

std::pair<std::string_view, const Json*> Config::find(Names names) const {
  for (const std::string_view name : names) asked_.emplace(name);
  for (const std::string_view name : names) {
    for (const Json* level : levels_) {
      if (const Json& value = member(*level, name); !value.is_null()) return {name, &value};
    }
  }
  return {"", &member(Json(), "")};
}

std::string Config::word(Names names) const { return word_of(get(names)); }

std::string Config::outer_word(std::string_view name) const { return word_of(member(top_, name)); }

double Config::number(Names names, int least, int most) const {
  const auto [name, value] = find(names);
  if (value->empty()) return kUnknown;
  if (!value->is_array()) return whole_number(*value, name, least, most);
  if (std::all_of(value->begin(), value->end(),
                  [&first = value->front()](const Json& one) { return one == first; }))
    return whole_number(value->front(), name, least, most);
  doubt(fmt::format("{} differs from layer to layer, and only one value can be priced", name));
  return kUnknown;
}

bool Config::lists(Names names, int number) const {
  const Json& list = get(names);
  if (list.is_array()) return std::find(list.begin(), list.end(), number) != list.end();
  const std::string text = list.is_string() ? list.get<std::string>() : dump(list);
  return std::ranges::any_of(split(text, ','), [&](std::string_view item) { return parse_number(item) == number; });
}

std::vector<std::string> Config::doubts() const {
  std::vector<std::string> all(doubts_.begin(), doubts_.end());
  std::set<std::string> unread;
  for (const Json* level : levels_) {
    for (const auto& entry : level->items()) {
      const std::string name = plain_name(entry.key());
      if (!asked_.contains(name) && !is_switched_off(entry.value()) && may_matter(name))
        unread.insert(shorten(entry.key()));
    }
  }
  if (!unread.empty()) {
    all.push_back(
        fmt::format("these keys were not understood, and may change the layers, experts or attention: {}. "
                    "Check the shapes with moecarlo inspect, and give any that is wrong as a key",
                    fmt::join(unread, ", ")));
  }
  return all;
}

}  // namespace moecarlo
