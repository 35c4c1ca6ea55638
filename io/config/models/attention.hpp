#pragma once

#include "io/config/models/layers.hpp"

namespace moecarlo {

/// Sets `attention`, `drafter_attention`, `kv_format` and `kv_bytes_per_token`, each only if the config shows it. A
/// `kv_format` that the row has already is kept.
void read_attention(const Config& config, std::span<const LayerParts> layers, Row& row);

}  // namespace moecarlo
