#include "io/file_kind.hpp"

#include "io/placements/placements.hpp"
#include "io/presets/presets.hpp"
#include "io/text/files.hpp"
#include "io/text/words.hpp"

namespace moecarlo {

FileKind kind_of_file(const std::string& path) {
  constexpr size_t kEnoughBytes = size_t{1} << 20U;
  std::error_code ignored;
  if (fs::is_directory(path, ignored))
    return fs::exists(fs::path(path) / "config.json", ignored) ? FileKind::kModel : FileKind::kTraffic;
  if (!fs::exists(path, ignored) && find_preset("model", path) != nullptr) return FileKind::kModel;
  const Buffer start = read_bytes(path, kEnoughBytes, true);
  if (start.view().starts_with("PK") || start.view().starts_with("\x89HDF")) return FileKind::kTraffic;
  std::string text(start.view());
  std::erase(text, '\0');  // UTF-16
  text = plain_name(text);
  const auto has = [&](std::string_view word) { return text.find(word) != std::string::npos; };
  if (placement_format_of(text) != nullptr && !has("physical_count") && !has("logical_count"))
    return FileKind::kPlacement;
  const bool has_width = has("\"hidden_size\"") || has("\"dim\"") || has("\"d_model\"");
  const bool is_config = (has_width && !has("count")) || path.ends_with("config.json");
  return is_config || has("\nexperts_=") || text.starts_with("experts_=") || path.ends_with(".toml")
             ? FileKind::kModel
             : FileKind::kTraffic;
}

}  // namespace moecarlo
