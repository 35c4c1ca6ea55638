#pragma once

#include <string>

#include "analysis/cost/layout.hpp"

namespace moecarlo {

/// Such as "tep8". One that has no short name gives its attention ranks, their GPUs and its EP size: "dp2tp4ep8".
std::string layout_name(Layout layout);
Layout parse_layout(std::string_view text);

}  // namespace moecarlo
