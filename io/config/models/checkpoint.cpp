#include "io/config/models/checkpoint.hpp"

#include <set>

#include "analysis/unknown.hpp"
#include "io/formats/text/files.hpp"
#include "io/formats/text/json.hpp"

namespace moecarlo {

std::optional<double> checkpoint_bytes(const fs::path& folder) {
  constexpr size_t kIndexBytes = 16 * kSmallFileBytes;
  const fs::path path = folder / "model.safetensors.index.json";
  std::error_code error;
  if (!fs::exists(path, error)) return std::nullopt;
  const Buffer text = read_text(path, kIndexBytes);
  const Json index = located(path.string(), [&] { return parse_json(text.view()); });
  std::set<std::string> shards;
  for (const Json& name : member(index, "weight_map")) {
    if (name.is_string()) shards.insert(name.get<std::string>());
  }
  // A clone without its large files has pointers of about 130 bytes in their place.
  constexpr uintmax_t kLargestPointer = 1024;
  double bytes = 0;
  for (const std::string& shard : shards) {
    const uintmax_t size = fs::file_size(folder / fs::path(shard).filename(), error);
    bytes += error || size <= kLargestPointer ? kUnknown : static_cast<double>(size);
  }
  if (bytes > 0) return bytes;
  const Json& stated = member(member(index, "metadata"), "total_size");
  return stated.is_number() && stated > 0 ? std::optional(stated.get<double>()) : std::nullopt;
}

}  // namespace moecarlo
