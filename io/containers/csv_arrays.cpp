#include <cmath>
#include <unordered_map>

#include "io/containers/containers.hpp"
#include "io/text/csv.hpp"
#include "io/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

/// Columns that make one array: a single one, or a matrix.
struct Group {
  std::string name;
  std::vector<std::pair<int64_t, size_t>> columns;  ///< the number in the heading, and the column
  Column values;
  std::unordered_map<std::string, double> codes;
  std::string problem;

  void add(const CsvReader& table, size_t column) {
    if (const auto number = table.number(column); number && std::isfinite(*number)) return values.push(*number);
    const std::string_view cell = table.cell(column);
    const auto label = columns.size() == 1 ? split_label(cell) : std::nullopt;
    const bool labelled =
        label && is_one_of(plain_name(label->first), {"layer", "layer_", "l", "expert", "expert_", "e", "ep_"});
    if (labelled) return values.push(static_cast<double>(label->second));
    if (problem.empty()) problem = fmt::format("{}: {} is not a number", table.place(column), quote(cell));
    values.push(columns.size() > 1 ? kPadding : codes.emplace(cell, codes.size()).first->second);
  }
};

/// `table` is at its first row. Without a header, all columns are one matrix, but for a first column of text.
std::vector<Group> group_columns(const CsvReader& table) {
  std::vector<Group> groups;
  std::map<std::pair<std::string, bool>, size_t> index;
  for (size_t column = 0; column < table.columns(); ++column) {
    const bool row_names = column == 0 && !table.number(0);
    const std::string heading = !table.header().empty() ? plain_name(table.header()[column])
                                : row_names             ? ""
                                                        : std::to_string(column);
    const auto label = heading.starts_with("unnamed") ? std::nullopt : split_label(heading);
    std::string name(label ? label->first : heading.starts_with("unnamed") ? "" : heading);
    if (label && name.ends_with('_')) name.pop_back();
    const auto [entry, fresh] = index.emplace(std::pair(name, label.has_value()), groups.size());
    if (fresh) groups.emplace_back().name = name;
    if (!fresh && !label) {
      if (!name.empty()) refuse("the column {} appears twice", quote(name));
      continue;
    }
    groups[entry->second].columns.emplace_back(label ? label->second : 0, column);
  }
  for (Group& group : groups) {
    std::ranges::sort(group.columns);
    for (size_t i = 1; i < group.columns.size() && group.problem.empty(); ++i) {
      if (group.columns[i].first != group.columns[i - 1].first + 1 && !group.name.starts_with("layer")) {
        group.problem = fmt::format("the numbered columns go from {} to {}; they must count up by one",
                                    group.columns[i - 1].first, group.columns[i].first);
      }
    }
  }
  return groups;
}

/// Words such as n_expert=128 in the comments above a table.
std::map<std::string, double> stated_numbers(const CsvReader& table) {
  std::map<std::string, double> numbers;
  for (const std::string_view line : table.preamble()) {
    for (const std::string_view word : split(line, ' ')) {
      const auto parts = split(word, '=');
      const auto value =
          parts.size() == 2 ? parse_number(parts[1].substr(0, parts[1].find_first_of(",;"))) : std::nullopt;
      if (value) numbers.emplace(parts[0], *value);
    }
  }
  return numbers;
}

/// Splits off a first column that counts the rows, where no header says what it is.
void split_row_numbers(Contents& contents) {
  Array& matrix = contents.arrays.back();
  if (contents.arrays.size() > 1 || matrix.rank() != 2 || matrix.shape[0] < 4 || matrix.shape[1] < 3) return;
  const Array first = matrix.swapped(0, 1).slice(0);
  for (int64_t row = 1; row < first.size(); ++row) {
    if (first.at(row) != first.at(row - 1) + 1) return;
  }
  matrix.offset += size_of(matrix.dtype);
  --matrix.shape[1];
  contents.arrays.push_back(first);
}

}  // namespace

Contents parse_csv_arrays(Buffer text) {
  CsvReader table(text.view());
  if (!table.next()) refuse("it has a header but no rows");
  std::vector<Group> groups = group_columns(table);
  int64_t rows = 0;
  do {
    for (Group& group : groups) {
      for (const auto& [number, column] : group.columns) group.add(table, column);
    }
    ++rows;
  } while (table.next());

  Contents contents{{}, stated_numbers(table)};
  for (Group& group : groups) {
    std::vector<int64_t> shape{rows};
    if (group.columns.size() > 1) shape.push_back(std::ssize(group.columns));
    contents.arrays.push_back(std::move(group.values).finish(group.name, shape));
    contents.arrays.back().problem = group.problem;
  }
  if (table.header().empty()) split_row_numbers(contents);
  return contents;
}

}  // namespace moecarlo
