#pragma once

#include "io/formats/text/notes.hpp"
#include "sweep/resolve/point.hpp"

namespace moecarlo {

/// What an engine would be asked to start, to run a point's step.
Launch launch_of(const Point& point);
/// The same launch in another layout, with the slots and the collective that this needs.
Launch in_layout(Launch launch, Layout layout, int experts);

/// True too if the point names no engine.
bool can_launch(const Point& point);
/// If the point's engine cannot start the launch, warns of the rule and of the nearest layout that works.
void note_launch(const Launch& launch, const Point& point, Notes& notes);

}  // namespace moecarlo
