#pragma once

#include "sweep/resolve/serve_point.hpp"

// From a point back to the commands that a user would type, quoted for a POSIX shell.
namespace moecarlo {

std::string run_command_line(const Point& point);
/// Empty if the engine loads no placement, or if there is nothing to plan. The label of an answer, which is empty
/// if it is the only one, goes into the name of the file.
std::string place_command_line(const Point& point, std::string_view label, std::optional<double> batch = {});
/// With a place for the user's dump, if it has none.
std::string with_dump(const std::string& place_command, const Point& point);

std::string serve_command_line(const ServePoint& point);
/// Two benchmark runs, at a light load and at `concurrency`, and the calibrate command that takes them: a line
/// each. With one pool they are of a single instance.
std::string benchmark_command_lines(const ServePoint& point, double concurrency);

}  // namespace moecarlo
