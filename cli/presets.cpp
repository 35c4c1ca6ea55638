#include "io/presets/presets.hpp"

#include "cli/command.hpp"
#include "io/text/words.hpp"

namespace moecarlo {

int presets_command(Session& session) {
  std::vector<Preset> chosen(presets().begin(), presets().end());
  const std::string name = session.arguments.file();
  if (!name.empty())
    std::erase_if(chosen, [&](const Preset& preset) {
      return find_preset(preset.kind, name) != find_preset(preset.kind, preset.name);
    });
  if (chosen.empty()) refuse("unknown preset {}{}", quote(name), suggestion(name, names_of(presets())));
  if (!name.empty() && session.arguments.format == Format::kTable) {
    emit(chosen.front().text);
    return 0;
  }
  Sheet sheet(chosen.size());
  sheet.add("kind", Type::kText, [&](size_t row) { return intern(chosen[row].kind); });
  sheet.add("name", Type::kText, [&](size_t row) { return intern(chosen[row].name); });
  sheet.add("description", Type::kText, [&](size_t row) { return intern(describe(chosen[row])); });
  sheet.add("text", Type::kText, [&](size_t row) { return intern(chosen[row].text); });
  sheet.show({"kind", "name", "description"});
  session.show(sheet);
  return 0;
}

}  // namespace moecarlo
