#pragma once

#include "io/config/keys/toml.hpp"

namespace moecarlo {

/// The keys that a Hugging Face config.json shows. What it does not show is left missing, and what was not
/// understood is among the warnings. `quantization` is the text of the hf_quant_config.json beside it, if there is
/// one.
KeyFile read_model_config(std::string_view json, std::string_view quantization = "");

}  // namespace moecarlo
