#include "cli/sheet.hpp"

#include "io/text/csv.hpp"
#include "io/text/json.hpp"
#include "io/text/words.hpp"

namespace moecarlo {
namespace {

void append_exact(std::string& line, Format format, Type type, double value) {
  if (!std::isfinite(value)) {
    line += format == Format::kJson ? "null" : "";
  } else if (is_text(type)) {
    line += format == Format::kJson ? json_string(interned(value)) : csv_text(interned(value));
  } else {
    line += to_text(type, value);
  }
}

/// Enough decimals to give the column's largest value five figures, or two for a standard error.
int decimals_for(std::string_view name, double largest) {
  const int figures = name.ends_with("_se") ? 2 : name.ends_with("_per_s") || name.ends_with("_gb") ? 4 : 5;
  const int most = figures == 2 ? 7 : 4;
  return largest > 0 ? std::clamp(figures - 1 - static_cast<int>(std::floor(std::log10(largest))), 0, most) : 0;
}

size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (static_cast<unsigned char>(c) & 0xC0U) != 0x80; });
}

}  // namespace

void emit(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) {
    throw std::system_error(errno, std::generic_category(), "cannot write the results");
  }
}

std::string duration_text(double seconds) {
  if (seconds < 90) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 1 : 0);
  return seconds < 5400 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

void Sheet::add(std::string name, Type type, Getter get) {
  columns_.push_back({std::move(name), type, std::move(get)});
}

void Sheet::add_constant(std::string name, Type type, double value) {
  add(std::move(name), type, [value](size_t) { return value; });
}

void Sheet::show(std::initializer_list<std::string_view> names) { show_unless_all(kUnknown, names); }

void Sheet::show_unless_all(double usual, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const auto index = static_cast<size_t>(std::ranges::find(columns_, name, &Column::name) - columns_.begin());
    for (size_t row = 0; row < rows_; ++row) {
      const double value = columns_.at(index).get(row);
      if (std::isnan(value) || value == usual) continue;
      shown_.push_back(index);
      break;
    }
  }
}

void Sheet::print_table() const {
  std::vector<int> decimals;
  for (const size_t index : shown_) {
    double largest = 0;
    for (size_t row = 0; row < rows_; ++row) largest = std::fmax(largest, std::abs(columns_[index].get(row)));
    decimals.push_back(decimals_for(columns_[index].name, largest));
  }
  // Row 0 is the header.
  const auto cell = [&](size_t row, size_t i) -> std::string {
    const Column& column = columns_[shown_[i]];
    if (row == 0) return column.name;
    const double value = column.get(row - 1);
    if (std::isnan(value)) return "-";
    if (column.type != Type::kReal) return printable(to_text(column.type, value));
    return decimals[i] < 0 ? fmt::format("{:.6g}", value) : fmt::format("{:.{}f}", value, decimals[i]);
  };
  std::vector<size_t> widths(shown_.size());
  for (size_t i = 0; i < shown_.size(); ++i) {
    // Keys and published figures are shown as they were written.
    const std::string& name = columns_[shown_[i]].name;
    if (find_key(name) || is_one_of(name, {"published", "computed", "tolerance"})) decimals[i] = -1;
    for (size_t row = 0; row <= rows_; ++row) widths[i] = std::max(widths[i], width_of(cell(row, i)));
  }
  for (size_t row = 0; row <= rows_ && rows_ > 0; ++row) {
    std::string line;
    for (size_t i = 0; i < shown_.size(); ++i) {
      const std::string text = cell(row, i);
      const std::string padding(widths[i] - width_of(text), ' ');
      line += (i > 0 ? "  " : "") + (is_text(columns_[shown_[i]].type) ? text + padding : padding + text);
    }
    emit(line.substr(0, line.find_last_not_of(' ') + 1) + "\n");
  }
}

void Sheet::print(Format format) const {
  if (format == Format::kTable) return print_table();
  const bool json = format == Format::kJson;
  std::string line = json ? "[" : "";
  for (size_t i = 0; i < columns_.size() && !json; ++i) line += (i > 0 ? "," : "") + columns_[i].name;
  for (size_t row = 0; row < rows_; ++row) {
    line += !json ? "\n" : row == 0 ? "\n{" : ",\n{";
    for (const Column& column : columns_) {
      if (&column != columns_.data()) line += json ? ", " : ",";
      if (json) line.append("\"").append(column.name).append("\": ");
      append_exact(line, format, column.type, column.get(row));
    }
    if (json) line += '}';
    emit(line);
    line.clear();
  }
  emit(line + (json ? "\n]\n" : "\n"));
}

Sheet key_sheet(size_t rows, const std::function<const Point&(size_t)>& point_at) {
  Sheet sheet(rows);
  for (const Field key : all_keys()) {
    sheet.add(std::string(key->name), key->type, [=](size_t row) { return point_at(row).row[key]; });
    bool given = false;
    bool varies = false;
    for (size_t row = 0; row < rows; ++row) {
      given = given || point_at(row).was_given(key);
      varies = varies || !same_value(point_at(row).row[key], point_at(0).row[key]);
    }
    if (given && (varies || key == "ep" || key == "requests_per_gpu" || key == "tokens_per_gpu"))
      sheet.show({key->name});
  }
  return sheet;
}

Sheet point_sheet(std::span<const Point> points, std::span<const Field> results) {
  Sheet sheet = key_sheet(points.size(), [points](size_t row) -> const Point& { return points[row]; });
  for (const Field result : results)
    sheet.add(std::string(result->name), result->type, [=](size_t row) { return points[row].row[result]; });
  return sheet;
}

}  // namespace moecarlo
