#pragma once

#include "io/text/notes.hpp"
#include "sweep/resolve/point.hpp"

namespace moecarlo {

/// Notes every assumption that flatters or decides these points' results, and what is missing from them.
void note_assumptions(std::span<const Point> points, Notes& notes);

}  // namespace moecarlo
