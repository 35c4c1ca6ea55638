#pragma once

#include <filesystem>
#include <optional>

namespace moecarlo {

/// The bytes of the weights in a model's folder, if it has a safetensors index: those of the files that the index
/// names if they are all there, and otherwise the total that it states.
std::optional<double> checkpoint_bytes(const std::filesystem::path& folder);

}  // namespace moecarlo
