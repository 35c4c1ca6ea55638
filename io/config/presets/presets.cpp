#include "io/config/presets/presets.hpp"

#include "io/config/models/checkpoint.hpp"
#include "io/config/models/model_config.hpp"
#include "io/formats/text/files.hpp"
#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

bool looks_like_path(std::string_view value) {
  return value.find('/') != std::string_view::npos || is_one_of(plain_name(fs::path(value).extension().string()),
                                                                {".toml", ".json", ".csv", ".tsv", ".txt", ".gz"});
}

}  // namespace

const Preset* find_preset(std::string_view kind, std::string_view name) {
  for (const Preset& preset : presets()) {
    if (preset.kind == kind && plain_name(preset.name) == plain_name(name)) return &preset;
  }
  return nullptr;
}

bool names_preset(Field key, std::string_view value) {
  return find_preset(key->stem(), value) != nullptr || (key->stem() == "baseline" && plain_name(value) == "none");
}

double relative_to(const fs::path& folder, Field key, double value) {
  if (!names_file(key->type) || names_preset(key, interned(value)) || interned(value) == "-") return value;
  std::error_code ignored;
  const auto path = folder / interned(value);
  const bool bare_name = key->type == Type::kPresetOrPath && !looks_like_path(interned(value));
  return bare_name && !fs::exists(path, ignored) ? value : intern(path.string());
}

std::string preset_or_file(Field key, const std::string& value) {
  if (const Preset* preset = find_preset(key->name, value)) return std::string(preset->text);
  std::error_code ignored;
  if (!fs::exists(value, ignored) && !looks_like_path(value)) {
    std::vector<std::string_view> names;
    for (const Preset& preset : presets()) {
      if (preset.kind == key->name) names.push_back(preset.name);
    }
    refuse("{} = {} is neither a preset nor a file{} `moecarlo presets` lists them", key->name, quote(value),
           suggestion(value, names));
  }
  const bool folder = key == "model" && fs::is_directory(value, ignored);
  return located(key->name, [&] {
    return std::string(
        read_text(folder ? fs::path(value) / "config.json" : fs::path(value), kSmallFileBytes).view());
  });
}

KeyFile load_model(const std::string& value) {
  const std::string text = preset_or_file("model", value);
  if (!trim(text).starts_with('{')) return parse_key_file(text, value, Trait::kOfModel);
  std::error_code ignored;
  const fs::path path = fs::is_directory(value, ignored) ? fs::path(value) / "config.json" : fs::path(value);
  // NAME_config.json has NAME_hf_quant_config.json beside it.
  constexpr std::string_view kConfig = "config.json";
  const std::string name = path.string();
  const fs::path beside =
      name.ends_with(kConfig) ? name.substr(0, name.size() - kConfig.size()) + "hf_quant_config.json" : "";
  const Buffer quantization = fs::exists(beside, ignored) ? read_text(beside, kSmallFileBytes) : Buffer();
  KeyFile model = located(value, [&] { return read_model_config(text, quantization.view()); });
  if (path.filename() == kConfig) model.checkpoint_bytes = checkpoint_bytes(path.parent_path());
  return model;
}

KeyFile load_hardware(const std::string& value) {
  KeyFile file = parse_key_file(preset_or_file("hardware", value), value, Trait::kOfHardware);
  if (file.row.has("kernels"))
    file.row["kernels"] = relative_to(fs::path(value).parent_path(), "kernels", file.row["kernels"]);
  return file;
}

ConstantsFile load_constants(const std::string& value) {
  return parse_constants_file(preset_or_file("kernels", value), value);
}

std::string describe(const Preset& preset) {
  if (preset.kind == "model") return load_model(std::string(preset.name)).description;
  if (preset.kind == "hardware") return load_hardware(std::string(preset.name)).description;
  if (preset.kind == "kernels") return load_constants(std::string(preset.name)).description;
  return std::string(trim(preset.text.substr(1, preset.text.find('\n'))));
}

}  // namespace moecarlo
