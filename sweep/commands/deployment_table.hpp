#pragma once

#include "sweep/commands/table.hpp"
#include "sweep/run/deployment.hpp"

// How `deploy` tells its answers. Each verdict must have a best deployment.
namespace moecarlo {

/// A row for each.
Table deployment_table(std::span<const Verdict> verdicts);
/// One in words.
std::string deployment_text(const Verdict& verdict);

}  // namespace moecarlo
