#pragma once

#include "sweep/commands/table.hpp"
#include "sweep/run/deployment.hpp"

// How `deploy` tells its answers. Each verdict must have a best deployment.
namespace moecarlo {

/// The question's keys, with what they were resolved to, and the answer.
PointRow deployment_row(const Verdict& verdict);
Table deployment_table(std::vector<PointRow> answers);
/// One in words.
std::string deployment_text(const Verdict& verdict);

}  // namespace moecarlo
