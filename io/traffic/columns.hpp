#pragma once

#include "io/formats/containers/array.hpp"

// Finds a table's columns by the names that people give them.
namespace moecarlo {

enum class ColumnRole : uint8_t { kLayer, kExpert, kSlot, kCount, kToken, kStep, kRequest, kPhase };

/// In order of preference.
std::span<const std::string_view> column_names(ColumnRole role);

/// The column beside `array` that has one of the names, trying them in order.
const Array* find_column(const Contents& contents, const Array& array, std::span<const std::string_view> names);
inline const Array* find_column(const Contents& contents, const Array& array, ColumnRole role) {
  return find_column(contents, array, column_names(role));
}

/// The column of counts beside a column of experts. Of several, it takes the one that the values prove, or asks.
const Array* find_count_column(const Contents& contents, const Array& expert, const Array& layer);

/// A column of whole numbers beside `expert` that has no known role, and so might hold counts.
const Array* find_unexplained_column(const Contents& contents, const Array& expert);

/// Only the records that have the field `key`, which leaves out headers and records of other kinds.
Contents records_with(const Contents& contents, const Array& key);

/// Refuses a column that has a problem or that some record lacks.
void require_complete(const Array& column);

/// A cell that must be a whole number within bounds.
int64_t whole_cell(const Array& column, int64_t row, std::string_view what, double least, double most);

}  // namespace moecarlo
