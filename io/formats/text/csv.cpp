#include "io/formats/text/csv.hpp"

#include <fmt/format.h>

#include <map>

#include <cmath>

#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kMaxColumns = 1 << 16;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool looks_numeric(std::string_view cell) {
  if (parse_number(cell)) return true;
  return std::ranges::any_of(cell, is_digit) && cell.find_first_of("eE") != 0 &&
         cell.find_first_not_of("0123456789+-.,eE' \xC2\xA0\xE2\x80\xAF") == kNone;
}

/// Whether a row numbers the columns, from 0, in the order of numbers or of text. After a corner, such as "layer",
/// the numbers may also start at 1 or have gaps. A corner that ends in a number names a row of data.
bool is_numbered_header(std::span<const std::string_view> cells) {
  constexpr size_t kLeastWithoutCorner = 4;
  const bool has_corner = !looks_numeric(cells.front());
  auto headings = cells.subspan(has_corner ? 1 : 0);
  // Such as a column of totals.
  while (has_corner && !headings.empty() && !looks_numeric(headings.back()))
    headings = headings.first(headings.size() - 1);
  if (headings.size() < (has_corner ? 2 : kLeastWithoutCorner)) return false;
  std::vector<int64_t> numbers;
  std::vector<std::string> texts;
  for (const std::string_view cell : headings) {
    const double number = parse_number(cell).value_or(-1);
    if (!(number >= 0 && number <= kMaxColumns) || number != std::floor(number)) return false;
    texts.push_back(std::to_string(numbers.emplace_back(static_cast<int64_t>(number))));
  }
  if (!std::ranges::is_sorted(numbers) && !std::ranges::is_sorted(texts)) return false;
  std::ranges::sort(numbers);
  if (std::ranges::adjacent_find(numbers) != numbers.end()) return false;
  if (numbers.front() == 0 && numbers.back() + 1 == std::ssize(numbers)) return true;
  return has_corner && !split_label(cells.front()) && numbers.front() <= 1 &&
         numbers.back() < 2 * std::ssize(numbers);
}

/// Whether the text is digits in groups of three, such as 1,234,567.
bool is_grouped(std::string_view text, char mark) {
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const auto groups = split(text, mark);
  if (groups.size() < 2 || groups[0].empty() || groups[0].size() > 3 || groups[0][0] == '0') return false;
  return std::ranges::all_of(groups, [](auto group) { return std::ranges::all_of(group, is_digit); }) &&
         std::all_of(groups.begin() + 1, groups.end(), [](auto group) { return group.size() == 3; });
}

/// The decimal mark that a number proves by itself, or 0.
char mark_shown_by(std::string_view cell) {
  const size_t last = cell.find_last_of(".,");
  if (last == kNone || !looks_numeric(cell)) return 0;
  if (!is_grouped(cell, cell[last])) return cell.find(cell[last]) == last ? cell[last] : '\0';
  if (cell.find(cell[last]) == last) return 0;
  return cell[last] == '.' ? ',' : '.';
}

std::optional<double> parse_with_mark(std::string_view cell, char decimal) {
  std::string text(cell);
  for (const std::string_view space : {"\xC2\xA0", "\xE2\x80\xAF"}) {
    for (size_t at = 0; (at = text.find(space)) != kNone;) text.replace(at, space.size(), " ");
  }
  const size_t point = text.find(decimal);
  std::string whole = text.substr(0, point);
  for (const char mark : {decimal == '.' ? ',' : '.', ' ', '\''}) {
    if (is_grouped(whole, mark)) std::erase(whole, mark);
  }
  if (whole.find_first_of(".,") != kNone) return std::nullopt;
  return parse_number(point == kNone ? whole : whole + '.' + text.substr(point + 1));
}

/// Whether the text starts with a comment, and not with a spreadsheet's error such as #DIV/0!, #N/A or ####.
bool is_comment(std::string_view text, char delimiter) {
  if (!text.starts_with('#')) return false;
  const size_t end = text.find_first_not_of("#ABCDEFGHIJKLMNOPQRSTUVWXYZ/0!?");
  if (end == kNone || end < 3 || text[end] != delimiter) return true;
  const std::string_view cell = text.substr(0, end);
  const bool overflow = delimiter != ' ' && cell.find_first_not_of('#') == kNone;
  return !overflow && cell != "#NV" && cell.find_first_of("/!?") == kNone;
}

bool looks_like_unit(std::string_view cell) {
  return cell.empty() || cell.find_first_of("([") == 0 || cell == "-" || cell == "s" || cell == "ms" ||
         cell == "us";
}

size_t filled_width(const std::vector<std::string_view>& cells) {
  size_t width = cells.size();
  while (width > 0 && cells[width - 1].empty()) --width;
  return width;
}

}  // namespace

CsvReader::CsvReader(std::string_view text) : text_(text) {
  find_delimiter();
  if (columns_ == 0) refuse("it holds no table of numbers");
  find_header();
}

bool CsvReader::read_record(Cursor& cursor, char delimiter, std::vector<std::string_view>& cells) const {
  cells.clear();
  size_t& at = cursor.at;
  if (at >= text_.size()) return false;
  ++cursor.line;
  const auto blank = [&](char c) { return c == ' ' || (c == '\t' && delimiter != '\t'); };
  const auto ends = [&](char c) { return c == '\n' || c == delimiter || (delimiter == ' ' && c == '\t'); };
  if (is_comment(text_.substr(at), delimiter)) {
    at = std::min(text_.find('\n', at), text_.size()) + 1;
    return true;
  }
  for (bool more = true; more; ++at) {
    while (at < text_.size() && blank(text_[at])) ++at;
    const size_t start = at;
    if (at < text_.size() && text_[at] == '"') {
      size_t close = text_.find('"', at + 1);
      while (close != kNone && close + 1 < text_.size() && text_[close + 1] == '"')
        close = text_.find('"', close + 2);
      if (close != kNone) {
        cursor.line += std::ranges::count(text_.substr(at, close - at), '\n');
        at = close;
      }
    }
    while (at < text_.size() && !ends(text_[at])) ++at;
    std::string_view cell = trim(text_.substr(start, at - start));
    if (cell.size() > 1 && cell.front() == '"' && cell.back() == '"') cell = trim(cell.substr(1, cell.size() - 2));
    if (cells.size() <= kMaxColumns) cells.push_back(cell);
    more = at < text_.size() && text_[at] != '\n';
  }
  if (filled_width(cells) == 0) cells.clear();
  return true;
}

// The delimiter is the first that splits the rows of numbers evenly. A comma comes late, since it may be a decimal
// one.
void CsvReader::find_delimiter() {
  constexpr int kRowsToTry = 200;
  std::pair<int, bool> best(0, false);
  for (const char delimiter : {';', '\t', '|', ',', ' '}) {
    std::map<size_t, int> widths;
    Cursor cursor;
    for (int rows = 0; rows < kRowsToTry && read_record(cursor, delimiter, cells_);
         rows += cells_.empty() ? 0 : 1) {
      if (std::ranges::any_of(cells_, looks_numeric) && cells_.size() > 1) ++widths[filled_width(cells_)];
    }
    int rows = 0;
    size_t commonest = 0;
    for (const auto& [width, count] : widths) {
      rows += count;
      if (commonest == 0 || count >= widths[commonest]) commonest = width;
    }
    // A later delimiter must do much better, because titles and dates split too.
    if (rows > 2 * best.first) {
      best.first = rows;
      delimiter_ = delimiter;
      columns_ = commonest;
    }
  }
  if (columns_ > kMaxColumns) refuse("it has more than the {} columns allowed", kMaxColumns);
}

// The data starts at the first row that is mostly numbers or matches the row after it, and the header is the row
// before. Expert numbers 0, 1, 2, ... under an empty or text corner are a header too, as pandas writes them.
void CsvReader::find_header() {
  std::vector<std::string_view> above;
  for (Cursor before = cursor_; read_record(cursor_, delimiter_, cells_); before = cursor_) {
    const auto numbers = static_cast<size_t>(std::ranges::count_if(cells_, looks_numeric));
    const bool full = cells_.size() >= columns_;
    const bool numbered = full && above.empty() && is_numbered_header(std::span(cells_).first(columns_));
    const bool is_data =
        above.empty() ? 2 * numbers > columns_ || (full && numbers + 1 == columns_ && numbers > 1) : numbers > 0;
    if (is_data && !numbered) {
      cursor_ = before;
      break;
    }
    if (!above.empty() && !cells_.empty() && std::ranges::all_of(cells_, looks_like_unit))
      refuse("line {} is a row of units; remove it, since a column's name gives its unit", cursor_.line);
    preamble_.push_back(text_.substr(before.at, cursor_.at - before.at));
    const auto named = static_cast<size_t>(std::ranges::count_if(cells_, [](auto cell) { return !cell.empty(); }));
    if (named + 1 >= columns_ && named > 1 && (numbered || numbers == 0)) above = cells_;
    // NumPy's savetxt writes the header as a comment.
    if (cells_.empty() && preamble_.back().starts_with('#')) {
      Cursor inside{before.at + 1, 0};
      read_record(inside, delimiter_, cells_);
      const bool words = std::ranges::none_of(cells_, looks_numeric);
      if (above.empty() && words && filled_width(cells_) == columns_) header_.assign(cells_.begin(), cells_.end());
    }
  }
  if (!above.empty()) {
    // R leaves out the corner above its row names.
    if (above.size() + 1 == columns_ && !above[0].empty() && split_label(above[0])) above.insert(above.begin(), "");
    header_.assign(above.begin(), above.end());
    columns_ = filled_width(above);
  }
  if (!header_.empty()) header_.resize(columns_);
}

bool CsvReader::next() {
  while (read_record(cursor_, delimiter_, cells_)) {
    if (cells_.empty() || (!header_.empty() && std::ranges::equal(cells_, header_) && !looks_numeric(cells_[0])))
      continue;
    if (filled_width(cells_) > columns_ || cells_.size() < columns_) {
      refuse("line {} has {} where the table has {}", cursor_.line,
             counted(static_cast<int64_t>(filled_width(cells_)), "value"),
             counted(static_cast<int64_t>(columns_), "column"));
    }
    return true;
  }
  return false;
}

char CsvReader::decimal_mark() const {
  if (!decimal_mark_) {
    decimal_mark_ = 0;
    std::vector<std::string_view> cells;
    Cursor cursor;
    if (!preamble_.empty()) cursor.at = preamble_.back().data() + preamble_.back().size() - text_.data();
    while (*decimal_mark_ == 0 && read_record(cursor, delimiter_, cells)) {
      for (size_t i = 0; i < cells.size() && *decimal_mark_ == 0; ++i) decimal_mark_ = mark_shown_by(cells[i]);
    }
  }
  return *decimal_mark_;
}

std::optional<double> CsvReader::number(size_t column) const {
  const std::string_view cell = cells_[column];
  if (!cell.empty() && cell.size() < 10 && std::ranges::all_of(cell, is_digit)) {
    int value = 0;
    for (const char digit : cell) value = value * 10 + (digit - '0');
    return value;
  }
  if (!looks_numeric(cell)) return std::nullopt;
  char mark = mark_shown_by(cell);
  if (mark == 0 && cell.find_first_of(".,") != kNone) {
    const bool plain = delimiter_ != ';' && cell.find(',') == kNone;
    mark = decimal_mark();
    if (mark == 0 && !plain && delimiter_ != ',') {
      refuse(
          "{}: {} may have a decimal mark or a thousands separator, and no other number shows which; save the file "
          "without thousands separators and with another number of decimals",
          place(column), quote(cell));
    }
  }
  return parse_with_mark(cell, mark == 0 ? '.' : mark);
}

std::string CsvReader::place(size_t column) const {
  const bool named = !header_.empty() && !header_[column].empty();
  return fmt::format("line {}, column {}", cursor_.line,
                     named ? quote(header_[column]) : std::to_string(column + 1));
}

std::string csv_text(std::string_view text) {
  std::string cell = text.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  for (const char c : valid_utf8(text)) cell += c == '"' ? std::string(2, c) : std::string(1, c);
  return text.find_first_of(",;\"\n\r\t") == kNone ? cell : '"' + cell + '"';
}

}  // namespace moecarlo
