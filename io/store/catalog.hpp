#pragma once

#include "io/store/point.hpp"

namespace moecarlo {

/// A second copy, as JSON, of the text in a result file: names, labels, the summaries' text columns and the notes.
/// HDF5 keeps variable-length text in a heap that has no checksum, and can hang on one that is damaged. So the
/// Python package reads this copy, which has a checksum, and leaves that heap to other readers.
std::string catalog_text(std::span<const PointRow> points, std::span<const PointRow> baseline_points,
                         const Provenance& provenance, std::span<const Note> notes);

}  // namespace moecarlo
