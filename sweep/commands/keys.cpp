#include "sweep/commands/commands.hpp"

namespace moecarlo {

Answer keys_command(const Request& /*request*/, Inputs& inputs) {
  // The column `pools` stands for the prefixed keys that a table has only when they are given.
  std::vector<Field> fields = key_columns({});
  std::ranges::copy(fields_of(Role::kResult), std::back_inserter(fields));
  Table table(fields.size());
  const auto add = [&](const char* name, const std::function<std::string(Field)>& text) {
    table.add_text(name, [&](size_t row) { return text(fields[row]); });
  };
  add("name", [](Field field) { return std::string(field->name); });
  add("role", [](Field field) -> std::string {
    if (field->has(Trait::kOfServing)) return "serve key";
    if (field->has(Trait::kDeployOnly)) return "deploy key";
    return field->role == Role::kSampling ? "key" : field->role == Role::kTime ? "time key" : "result";
  });
  add("units", [](Field field) { return std::string(field->units); });
  add("default", [](Field field) { return fmt::format("{}{}", field->usually, field->initial); });
  add("allowed", [](Field field) { return field->role == Role::kResult ? "" : allowed_values(field); });
  add("meaning", [](Field field) { return std::string(field->help); });
  add("only_in", [](Field field) -> std::string {
    if (field->has(Trait::kOfServing)) return "serve";
    if (field->has(Trait::kDeployOnly)) return "deploy";
    if (!field->has(Trait::kAnswerOnly)) return "";
    return field->has(Trait::kOfAnswer) ? "deploy" : field->has(Trait::kServed) ? "serve" : "size";
  });
  add("also_in", [](Field field) -> std::string {
    if (field->role != Role::kResult || (field->has(Trait::kAnswerOnly) && !field->has(Trait::kOfAnswer)))
      return "";
    return field->has(Trait::kServed) ? "serve" : field->has(Trait::kSized) ? "size" : "";
  });
  add("pools", [](Field field) -> std::string {
    if (!field->prefix.empty()) return "prefixed";
    return !field->has(Trait::kPerPool) ? "" : field->has(Trait::kOfDecode) ? "decode" : "both";
  });
  table.show({"name", "role", "meaning"});
  return {std::move(table), inputs};
}

}  // namespace moecarlo
