#pragma once

#include <optional>
#include <string>
#include <vector>

namespace moecarlo {

/// Reads delimited text as spreadsheets and scripts save it. It finds the delimiter (comma, semicolon, tab, bar or
/// spaces), passes over titles, comments and blank rows, and reads numbers with decimal commas or digit groups.
class CsvReader {
 public:
  /// The text must outlive the reader.
  explicit CsvReader(std::string_view text);

  /// Empty if the table has no header.
  [[nodiscard]] const std::vector<std::string>& header() const { return header_; }
  /// The lines above the table.
  [[nodiscard]] const std::vector<std::string_view>& preamble() const { return preamble_; }
  [[nodiscard]] size_t columns() const { return columns_; }

  /// Moves to the next row of data, and refuses one of another width.
  bool next();
  [[nodiscard]] std::string_view cell(size_t column) const { return cells_[column]; }
  /// Nothing if the cell is not a number. Refuses one such as 1,234 where the file does not show what it means.
  [[nodiscard]] std::optional<double> number(size_t column) const;
  /// "line 3, column 'ep'".
  [[nodiscard]] std::string place(size_t column) const;

 private:
  struct Cursor {
    size_t at = 0;
    int64_t line = 0;
  };
  /// Reads one record, and returns false at the end. A blank or comment line gives no cells.
  bool read_record(Cursor& cursor, char delimiter, std::vector<std::string_view>& cells) const;
  void find_delimiter();
  void find_header();
  [[nodiscard]] char decimal_mark() const;

  std::string_view text_;
  char delimiter_ = ',';
  size_t columns_ = 0;
  Cursor cursor_;
  std::vector<std::string_view> cells_;
  std::vector<std::string> header_;
  std::vector<std::string_view> preamble_;
  mutable std::optional<char> decimal_mark_;  ///< 0 if no number in the file shows it
};

/// One cell of output. Text that a spreadsheet would run as a formula gets a leading apostrophe.
std::string csv_text(std::string_view text);

}  // namespace moecarlo
