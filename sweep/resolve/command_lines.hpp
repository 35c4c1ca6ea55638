#pragma once

#include "sweep/resolve/point.hpp"

// From a point back to the commands that a user would type, quoted for a POSIX shell.
namespace moecarlo {

std::string run_command_line(const Point& point);
/// Empty if the engine loads no placement, or if there is nothing to plan.
std::string place_command_line(const Point& point);

}  // namespace moecarlo
