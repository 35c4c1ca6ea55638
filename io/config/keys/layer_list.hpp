#pragma once

#include <span>
#include <string>
#include <vector>

namespace moecarlo {

/// Ascending layer numbers from text such as "0-2,5,8-46/2". Empty text and "none" name no layer.
std::vector<int32_t> parse_layer_list(std::string_view text);
/// The inverse; "none" for no layer.
std::string format_layer_list(std::span<const int32_t> layers);

/// The model's own numbers for its layers.
struct LayerNumbers {
  std::vector<int32_t> moe;
  int total = 0;  ///< dense ones included

  LayerNumbers(int moe_layers, std::string_view dense_layers);
};

}  // namespace moecarlo
