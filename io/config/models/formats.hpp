#pragma once

#include "io/config/models/config.hpp"

namespace moecarlo {

/// Sets `weight_format`, `dense_format` and `kv_format`, each only if the checkpoint shows one that can be priced.
/// `beside` is the contents of hf_quant_config.json, or null.
void read_formats(const Config& config, const Json& beside, Row& row);

}  // namespace moecarlo
