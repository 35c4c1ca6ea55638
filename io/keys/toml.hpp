#pragma once

#include <filesystem>
#include <functional>

#include "io/keys/row.hpp"

namespace moecarlo {

/// A TOML file of keys with one value each, such as a preset.
struct KeyFile {
  Row row;
  std::string description;
  std::array<double, kRoofs.size()> roof_tflops{kUnknown, kUnknown, kUnknown};
  // Of a Hugging Face config.json.
  bool is_config = false;
  std::vector<std::string> warnings;
  std::optional<double> checkpoint_bytes;
};

/// `allowed` says which keys may appear; `with_roofs` admits bf16_tflops and its like. `description` and `source`
/// may always appear.
KeyFile parse_key_file(std::string_view text, const std::string& name, Trait allowed, bool with_roofs);

}  // namespace moecarlo
