#pragma once

#include <functional>

#include "io/store/point.hpp"

namespace moecarlo {

enum class Format : uint8_t { kTable, kCsv, kJson };

/// Rows of results. CSV and JSON hold every column, and the table those that are shown.
class Sheet {
 public:
  using Getter = std::function<double(size_t row)>;
  explicit Sheet(size_t rows) : rows_(rows) {}

  /// Text is given as `intern` gives it, and a missing value as NaN.
  void add(std::string name, Type type, Getter get);
  /// A column with the same value in every row.
  void add_constant(std::string name, Type type, double value);
  /// Puts columns in the table, in this order, but for those with no value at all.
  void show(std::initializer_list<std::string_view> names);
  /// The same, but for those whose values all equal `usual`.
  void show_unless_all(double usual, std::initializer_list<std::string_view> names);

  void print(Format format) const;

 private:
  struct Column {
    std::string name;
    Type type;
    Getter get;
  };
  void print_table() const;

  size_t rows_;
  std::vector<Column> columns_;
  std::vector<size_t> shown_;
};

/// Every key of `point_at(row)`, showing the width, the batch and the given keys that vary.
Sheet key_sheet(size_t rows, const std::function<const Point&(size_t)>& point_at);
/// The same with results. It refers to the points.
Sheet point_sheet(std::span<const Point> points, std::span<const Field> results);

/// Writes to stdout, and throws if that fails.
void emit(std::string_view text);
/// Such as "3.2 s" or "1.5 h".
std::string duration_text(double seconds);

}  // namespace moecarlo
