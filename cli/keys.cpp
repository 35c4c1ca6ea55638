#include "cli/command.hpp"

namespace moecarlo {

int keys_command(Session& session) {
  constexpr std::array kRoles{"key", "time key", "result"};
  Sheet sheet(kFields.size());
  const auto add = [&](const char* name, const std::function<std::string(Field)>& text) {
    sheet.add(name, Type::kText, [text](size_t row) { return intern(text(Field::at(row))); });
  };
  add("name", [](Field field) { return std::string(field->name); });
  add("role", [&](Field field) { return kRoles[static_cast<size_t>(field->role)]; });
  add("units", [](Field field) { return std::string(field->units); });
  add("default", [](Field field) { return fmt::format("{}{}", field->initial, field->usually); });
  add("allowed", [](Field field) { return field->role == Role::kResult ? "" : allowed_values(field); });
  add("meaning", [](Field field) { return std::string(field->help); });
  sheet.show({"name", "role", "meaning"});
  session.show(sheet);
  return 0;
}

}  // namespace moecarlo
