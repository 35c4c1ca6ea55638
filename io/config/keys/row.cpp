#include "io/config/keys/row.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>
#include <mutex>
#include <unordered_map>

#include "io/config/keys/attention_list.hpp"
#include "io/config/keys/layer_list.hpp"
#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

struct Pool {
  std::mutex mutex;
  std::deque<std::string> texts;
  std::unordered_map<std::string_view, size_t> numbers;
};

Pool& pool() {
  static Pool instance;
  return instance;
}

template <class Wanted>
std::vector<Field> fields_where(const Wanted& wanted) {
  std::vector<Field> fields;
  for (size_t i = 0; i < kFields.size(); ++i) {
    if (wanted(kFields[i])) fields.push_back(Field::at(i));
  }
  return fields;
}

std::vector<Field> results_without(Trait trait) {
  return fields_where([=](const FieldInfo& field) {
    return field.role == Role::kResult && !field.has(trait) && !field.has(Trait::kAnswerOnly);
  });
}

[[noreturn]] void refuse_value(Field key, std::string_view value, std::string_view advice = "") {
  refuse("{} = {} is not allowed; it must be {}{}", key->name, value, allowed_values(key), advice);
}

}  // namespace

const std::vector<Field>& all_keys() {
  static const auto keys = fields_where([](const FieldInfo& field) { return field.role != Role::kResult; });
  return keys;
}

const std::vector<Field>& fields_of(Role role) {
  const auto having = [](Role wanted) {
    return fields_where([=](const FieldInfo& field) { return field.role == wanted; });
  };
  static const auto sampling = having(Role::kSampling);
  static const auto time = having(Role::kTime);
  static const auto results = having(Role::kResult);
  return role == Role::kSampling ? sampling : role == Role::kTime ? time : results;
}

std::vector<Field> fields_with(Trait trait) {
  return fields_where([=](const FieldInfo& field) { return field.has(trait); });
}

Field without_prefix(Field key) { return prefixed("", key->stem()); }

Field prefixed(std::string_view prefix, std::string_view name) {
  return Field::at(&find_named(kFields, fmt::format("{}{}", prefix, name)) - kFields.data());
}

std::vector<Field> served_results(bool of_size) {
  return fields_where(
      [=](const FieldInfo& field) { return field.has(Trait::kServed) || (of_size && field.has(Trait::kSized)); });
}

const std::vector<Field>& sampled_results() {
  static const auto results = results_without(Trait::kRooflineOnly);
  return results;
}

const std::vector<Field>& roofline_results() {
  static const auto results = results_without(Trait::kSampledOnly);
  return results;
}

double intern(std::string_view text) {
  if (text.empty()) return kUnknown;
  const std::scoped_lock lock(pool().mutex);
  auto found = pool().numbers.find(text);
  if (found == pool().numbers.end()) {
    const size_t number = pool().texts.size();
    found = pool().numbers.emplace(pool().texts.emplace_back(text), number).first;
  }
  return static_cast<double>(found->second);
}

const std::string& interned(double value) {
  static const std::string missing;
  if (std::isnan(value)) return missing;
  const std::scoped_lock lock(pool().mutex);
  return pool().texts[static_cast<size_t>(value)];
}

void Row::overlay(const Row& other) {
  for (size_t i = 0; i < values_.size(); ++i) {
    if (!std::isnan(other.values_[i])) values_[i] = other.values_[i];
  }
}

Row Row::for_pool(std::string_view prefix) const {
  Row pool = *this;
  for (const Field key : all_keys()) {
    if (key->has(Trait::kOfDecode) && prefix != kDecodePrefix) pool.clear(key);
  }
  for (const Field key : all_keys()) {
    if (key->prefix == prefix && has(key)) pool[without_prefix(key)] = (*this)[key];
  }
  return pool;
}

std::string to_text(Type type, double value) {
  if (is_text(type)) return interned(value);
  if (std::isnan(value)) return "";
  if (type == Type::kBoolean) return value != 0 ? "true" : "false";
  return type == Type::kInteger ? fmt::format("{:.0f}", value) : fmt::format("{}", value);
}

std::optional<Field> find_key(std::string_view name) {
  const std::string wanted = plain_name(name);
  for (const Field key : all_keys()) {
    if (key->name == wanted) return key;
  }
  return std::nullopt;
}

Field require_key(std::string_view name) {
  if (const auto key = find_key(name)) return *key;
  refuse("unknown key {}{}", quote(name), suggestion(plain_name(name), field_names(all_keys())));
}

std::vector<std::string_view> field_names(std::span<const Field> fields) {
  std::vector<std::string_view> names(fields.size());
  std::ranges::transform(fields, names.begin(), [](Field field) { return field->name; });
  return names;
}

std::string flag_of(Field key) {
  std::string flag = fmt::format("--{}", key->name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string allowed_values(Field key) {
  switch (key->type) {
    case Type::kInteger:
      return fmt::format("a whole number from {:.0f} to {:.0f}", key->least, key->most);
    case Type::kReal:
      return fmt::format("a number from {:.9g} to {:.9g}", key->least, key->most);
    case Type::kBoolean:
      return "true or false";
    case Type::kChoice:
      return fmt::format("one of {}", fmt::join(key->choices(), ", "));
    case Type::kPath:
      return "a path";
    case Type::kPresetOrPath:
      return "a preset's name or a path";
    default:
      return "text";
  }
}

double checked_number(Field key, double number) {
  const bool numeric = key->type == Type::kReal || (key->type == Type::kInteger && number == std::floor(number));
  if (!numeric || !(number >= key->least && number <= key->most)) refuse_value(key, fmt::format("{}", number));
  return number + 0.0;  // not -0
}

double parse_value(Field key, std::string_view text) {
  const std::string word = plain_name(text);
  if (key == "dense_layers") return intern(format_layer_list(parse_layer_list(text)));
  if (key == "attention" || key == "drafter_attention") return intern(checked_attention(text));
  if (key->type == Type::kChoice) {
    const auto choices = key->choices();
    if (!is_one_of(word, choices)) refuse_value(key, quote(text), suggestion(word, choices));
    return intern(word);
  }
  if (key->is_text()) {
    if (trim(text).empty() || text.find('\0') != std::string_view::npos) refuse_value(key, quote(text));
    return intern(text);
  }
  if (key->type == Type::kBoolean) {
    if (is_one_of(word, {"true", "on", "yes", "1"})) return 1;
    if (is_one_of(word, {"false", "off", "no", "0"})) return 0;
    refuse_value(key, quote(text));
  }
  const auto number = parse_number(text);
  if (!number) refuse_value(key, quote(text));
  return checked_number(key, *number);
}

}  // namespace moecarlo
