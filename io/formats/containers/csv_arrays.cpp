#include <cmath>
#include <unordered_map>

#include "io/formats/containers/containers.hpp"
#include "io/formats/text/csv.hpp"
#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

/// The numbers of a cell such as [4, 0] or [4 0], as pandas writes a list or an array.
std::optional<std::vector<double>> parse_list(std::string_view cell) {
  if (cell.starts_with("tensor(") && cell.ends_with(')')) cell = cell.substr(cell.find('(') + 1, cell.size() - 8);
  const bool bracketed =
      (cell.starts_with('[') && cell.ends_with(']')) || (cell.starts_with('(') && cell.ends_with(')'));
  if (!bracketed) return std::nullopt;
  std::string inside(cell.substr(1, cell.size() - 2));
  std::ranges::replace_if(
      inside, [](char mark) { return mark == ',' || mark == '\n' || mark == '\r'; }, ' ');
  std::vector<double> values;
  for (const std::string_view word : split(inside, ' ')) {
    if (word.empty()) continue;
    const auto number = parse_number(word);
    if (!number) return std::nullopt;
    values.push_back(*number);
  }
  return values;
}

bool is_summary_label(std::string_view cell) {
  return is_one_of(plain_name(cell),
                   {"total", "totals", "grand_total", "subtotal", "sum", "all", "mean", "average"});
}

/// Columns that make one array: a single one, or a matrix.
struct Group {
  std::string name;
  std::vector<std::pair<int64_t, size_t>> columns;  ///< the number in the heading, and the column
  Column values;
  std::unordered_map<std::string, double> codes;
  std::string problem;
  int64_t list_length = 0;            ///< if its cells are lists
  std::vector<int64_t> summary_rows;  ///< where it says "Total" or the like

  void add(const CsvReader& table, size_t column, int64_t row) {
    const std::string_view cell = table.cell(column);
    if (columns.size() == 1 && (row == 0 || list_length > 0) && add_list(table, column)) return;
    if (const auto number = table.number(column); number && std::isfinite(*number)) return values.push(*number);
    const auto label = columns.size() == 1 ? split_label(cell) : std::nullopt;
    const bool labelled =
        label && is_one_of(plain_name(label->first), {"layer", "layer_", "l", "expert", "expert_", "e", "ep_"});
    if (labelled) return values.push(static_cast<double>(label->second));
    if (columns.size() == 1 && is_summary_label(cell)) {
      summary_rows.push_back(row);
    } else if (problem.empty()) {
      problem = fmt::format("{}: {} is not a number", table.place(column), quote(cell));
    }
    values.push(columns.size() > 1 ? kPadding : codes.emplace(cell, codes.size()).first->second);
  }

  bool add_list(const CsvReader& table, size_t column) {
    const std::vector<double> list = parse_list(table.cell(column)).value_or(std::vector<double>());
    if (list_length == 0) list_length = std::ssize(list);
    if (list_length == 0) return false;
    if (std::ssize(list) != list_length && problem.empty()) {
      problem = fmt::format("{}: {} is not a list of {} numbers, as the first row's is", table.place(column),
                            quote(table.cell(column)), list_length);
    }
    // Once the column is spoilt it stops growing, so a long first list cannot fill memory.
    if (problem.empty()) std::ranges::for_each(list, [&](double value) { values.push(value); });
    return true;
  }

  Array finish(int64_t rows) && {
    std::vector<int64_t> shape{rows};
    if (columns.size() > 1) shape.push_back(std::ssize(columns));
    if (list_length > 0 && problem.empty()) shape.push_back(list_length);
    if (list_length > 0 && !problem.empty()) values.pad(std::max<int64_t>(0, rows - values.size()));
    Array array = std::move(values).finish(name, shape);
    array.problem = problem;
    if (std::ssize(summary_rows) == rows)
      array.problem = fmt::format("the column {} holds no numbers", quote(name));
    if (columns.size() > 1) {
      std::vector<int64_t> numbers(columns.size());
      std::ranges::transform(columns, numbers.begin(), [](const auto& column) { return column.first; });
      array.labels = std::make_shared<std::vector<int64_t>>(std::move(numbers));
    }
    return array;
  }
};

/// A number is written the shortest way, since a heading such as 3.0 means 3.
std::string plain_heading(std::string_view heading) {
  const auto number = parse_number(heading);
  return number ? fmt::format("{}", *number) : plain_name(heading);
}

/// `table` is at its first row. Without a header, all columns are one matrix, but for a first column of text.
std::vector<Group> group_columns(const CsvReader& table) {
  std::vector<Group> groups;
  std::map<std::pair<std::string, bool>, size_t> index;
  for (size_t column = 0; column < table.columns(); ++column) {
    const bool row_names = column == 0 && !table.number(0);
    const std::string heading = !table.header().empty() ? plain_heading(table.header()[column])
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
        group.problem = fmt::format(
            "the numbered columns go from {} to {}; they must count up by one, so add those that are missing, with "
            "zeros if they were unused",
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

/// Rows that a column of numbers calls a total, and a last row whose name does.
std::vector<bool> find_summary_rows(const std::vector<Group>& groups, int64_t rows) {
  std::vector<bool> found(rows);
  for (const Group& group : groups) {
    const bool first = &group == &groups.front();
    // A column such as a note or a phase may say "all" with another meaning.
    const bool labels_rows = first || group.name.starts_with("layer") || group.name.starts_with("expert");
    if (!labels_rows || std::ssize(group.summary_rows) == rows) continue;
    for (const int64_t row : group.summary_rows)
      found[row] = found[row] || group.problem.empty() || (first && row + 1 == rows);
  }
  return found;
}

}  // namespace

Contents parse_csv_arrays(Buffer text) {
  CsvReader table(text.view());
  if (!table.next()) refuse("it has a header but no rows");
  std::vector<Group> groups = group_columns(table);
  int64_t rows = 0;
  do {
    for (Group& group : groups) {
      for (const auto& [number, column] : group.columns) group.add(table, column, rows);
    }
    ++rows;
  } while (table.next());

  Contents contents{{}, stated_numbers(table)};
  const std::vector<bool> summaries = find_summary_rows(groups, rows);
  const int64_t dropped = std::ranges::count(summaries, true);
  if (dropped > 0) contents.notices.push_back(fmt::format("dropped {} of totals", counted(dropped, "row")));
  for (Group& group : groups) {
    Array array = std::move(group).finish(rows);
    array.unlabelled = table.header().empty();
    contents.arrays.push_back(dropped > 0 ? array.without(summaries) : std::move(array));
  }
  return contents;
}

}  // namespace moecarlo
