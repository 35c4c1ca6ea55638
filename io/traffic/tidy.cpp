#include <numeric>

#include "io/config/keys/layer_list.hpp"
#include "io/traffic/arrays.hpp"
#include "io/traffic/columns.hpp"

// What spreadsheets and scripts do to a matrix of counts without saying so.
namespace moecarlo {
namespace {

std::vector<double> row_sums(const Array& matrix) {
  std::vector<double> sums;
  for (int64_t index = 0; index < matrix.shape[0]; ++index) {
    const std::vector<double> row = matrix.row(index);
    sums.push_back(std::accumulate(row.begin(), row.end(), 0.0));
  }
  return sums;
}

/// Whether a first column with no heading numbers the rows.
bool has_index_column(const Array& matrix, const TrafficHints& hints) {
  constexpr int64_t kRowsThatProve = 4;
  const int64_t rows = matrix.shape[0];
  if (matrix.shape[1] < 3 || matrix.shape[1] == hints.experts) return false;
  const Array first = matrix.swapped(0, 1).slice(0);
  for (int64_t row = 1; row < rows; ++row) {
    if (first.at(row) != first.at(row - 1) + 1) return false;
  }
  if (rows >= kRowsThatProve) return true;
  if (first.at(0) > static_cast<double>(kRowsThatProve)) return false;
  if (hints.experts > 0) return matrix.shape[1] == hints.experts + 1;
  // Every layer sees the same tokens, so equal sums show that the column belongs to the counts.
  const std::vector<double> sums = row_sums(matrix);
  return rows > 1 && std::ranges::count(sums, sums[0]) < rows;
}

/// Whether the last row is the sum of at least two others, cell by cell.
bool ends_in_totals(const Array& matrix) {
  const int64_t last = matrix.shape[0] - 1;
  if (last < 2 || matrix.shape[1] < 2) return false;
  const std::vector<double> sums = row_sums(matrix.part(0, 0, last));
  return std::ranges::count_if(sums, [](double sum) { return sum > 0; }) > 1 &&
         row_sums(matrix.part(0, 0, last).swapped(0, 1)) == matrix.row(last);
}

/// Whether every row that is not empty has the same sum, as layers do.
bool rows_sum_alike(const Array& matrix) {
  std::vector<double> sums = row_sums(matrix);
  std::erase(sums, 0.0);
  return sums.size() > 1 && std::ranges::count(sums, sums[0]) == std::ssize(sums);
}

bool is_expert_by_layer(const Array& matrix, const TrafficHints& hints) {
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  if (hints.experts > 0 && rows != hints.experts) return false;
  if (hints.experts > 0 && hints.layers > 0 && columns != rows && columns != hints.top_k)
    return columns == hints.layers || columns == LayerNumbers(hints.layers, hints.dense_layers).total;
  return rows > 2 && !holds_picks(matrix, hints) && rows_sum_alike(matrix.swapped(0, 1)) && !rows_sum_alike(matrix);
}

}  // namespace

void tidy_matrices(Contents& contents, const TrafficHints& hints, Recording& recording) {
  const auto is_matrix = [](const Array& array) { return array.rank() > 1; };
  if (std::ranges::count_if(contents.arrays, is_matrix) != 1) return;
  Array& matrix = *std::ranges::find_if(contents.arrays, is_matrix);
  if (matrix.rank() != 2 || matrix.size() == 0 || !matrix.problem.empty() || matrix.by_record) return;
  std::optional<Array> index;
  if (matrix.unlabelled && contents.arrays.size() == 1 && has_index_column(matrix, hints)) {
    index = matrix.swapped(0, 1).slice(0);
    matrix = matrix.part(1, 1, matrix.shape[1]);
    recording.notices.insert("took the first column for the rows' numbers");
  }
  const bool small = matrix.shape[0] <= kMaxSlots && matrix.shape[1] <= kMaxSlots;
  const bool has_roles = find_column(contents, matrix, ColumnRole::kLayer) != nullptr || matrix.name == "layer";
  if (small && !has_roles && !recording.file_layer && !names_picks(matrix.name)) {
    if (matrix.shape[1] != hints.experts && matrix.shape[1] != hints.top_k && matrix.shape[1] > 3 &&
        ends_in_totals(matrix.swapped(0, 1))) {
      matrix = matrix.part(1, 0, matrix.shape[1] - 1);
      recording.notices.insert(
          "dropped the last column, which is the sum of the others, as totals or a shared expert");
    }
    if (ends_in_totals(matrix)) {
      const int64_t rows = matrix.shape[0];
      for (Array& array : contents.arrays) {
        if (array.rank() > 0 && array.shape[0] == rows) array = array.part(0, 0, rows - 1);
      }
      if (index) index = index->part(0, 0, rows - 1);
      recording.notices.insert("dropped the last row, which is the sum of the others");
    }
    if (is_expert_by_layer(matrix, hints)) {
      matrix.name = "layer";
      recording.notices.insert("read it as [expert, layer]");
    }
  }
  if (index) contents.arrays.push_back(*index);
}

}  // namespace moecarlo
