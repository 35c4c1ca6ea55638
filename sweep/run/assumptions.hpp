#pragma once

#include "io/store/point.hpp"
#include "io/text/notes.hpp"

namespace moecarlo {

/// Notes every assumption that flatters or decides these points' results, and what is missing from them.
void note_assumptions(std::span<const Point> points, Notes& notes);

}  // namespace moecarlo
