#include "io/config/presets/measurements.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "io/formats/text/csv.hpp"
#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

struct KeyColumn {
  std::optional<Field> key;
  int measured = -1;
};

std::vector<KeyColumn> name_columns(const CsvReader& table, std::span<const std::string_view> measured,
                                    std::vector<std::string>& ignored, bool needs_batch) {
  std::vector<KeyColumn> columns;
  std::vector<std::string> seen;
  for (const std::string& heading : table.header()) {
    const std::string name = plain_name(heading);
    const auto found = std::ranges::find(measured, name);
    columns.push_back({find_key(name), found == measured.end() ? -1 : static_cast<int>(found - measured.begin())});
    if (!columns.back().key && columns.back().measured < 0) {
      if (!name.empty()) ignored.push_back(heading);
      continue;
    }
    if (std::ranges::count(seen, name) > 0) refuse("the column {} appears twice", quote(heading));
    seen.push_back(name);
  }
  const auto has = [&](std::string_view name) { return std::ranges::count(seen, name) > 0; };
  if (!std::ranges::any_of(measured, has) || !(!needs_batch || has("requests_per_gpu") || has("tokens_per_gpu"))) {
    refuse("it needs a header with requests_per_gpu or tokens_per_gpu, and {}; its columns are: {}",
           fmt::join(measured, " or "), shorten(fmt::format("{}", fmt::join(table.header(), ", "))));
  }
  return columns;
}

}  // namespace

std::vector<Measurement> read_measurements(std::string_view text, std::span<const std::string_view> measured,
                                           std::vector<std::string>& ignored, bool needs_batch) {
  constexpr size_t kMaxRows = 10'000;
  CsvReader table(text);
  const auto columns = name_columns(table, measured, ignored, needs_batch);
  std::vector<Measurement> rows;
  while (table.next()) {
    if (rows.size() == kMaxRows) refuse("it has more than the {} rows allowed", kMaxRows);
    Measurement& row =
        rows.emplace_back(Measurement{{}, std::vector<double>(measured.size(), kUnknown), table.place(0)});
    row.place.erase(row.place.find(','));
    for (size_t i = 0; i < columns.size(); ++i) {
      const auto& [key, value] = columns[i];
      if (table.cell(i).empty() || (!key && value < 0)) continue;
      const double number = key && !is_number((*key)->type) ? kUnknown : table.number(i).value_or(kUnknown);
      if (key) {
        const Field field = *key;
        row.keys[field] = located(table.place(i), [&] {
          return std::isnan(number) ? parse_value(field, table.cell(i)) : checked_number(field, number);
        });
      } else if (number > 1e-9 && number < 1e12) {
        row.values[value] = number;
      } else {
        refuse("{}: {} is not allowed; it must be a positive number", table.place(i), quote(table.cell(i)));
      }
    }
    if (std::ranges::none_of(row.values, [](double value) { return value > 0; })) {
      refuse("{}: {} is empty", row.place, fmt::join(measured, " or "));
    }
    if (needs_batch && !row.keys.has("requests_per_gpu") && !row.keys.has("tokens_per_gpu"))
      refuse("{}: the batch is empty", row.place);
  }
  if (rows.empty()) refuse("it has a header but no rows");
  return rows;
}

Baseline read_baseline(std::string_view text, std::vector<std::string>& ignored) {
  constexpr std::array<std::string_view, 2> kMeasured{"step_ms", "user_tokens_per_s"};
  auto rows = read_measurements(text, kMeasured, ignored);
  for (const Measurement& row : rows) {
    if (!row.keys.has("requests_per_gpu")) refuse("{}: a baseline needs requests_per_gpu", row.place);
  }
  std::ranges::stable_sort(rows, {}, [](const Measurement& row) { return row.keys["requests_per_gpu"]; });
  Baseline baseline;
  for (const Measurement& row : rows) {
    for (const Field key : all_keys()) {
      if (key == "requests_per_gpu" || key == "tokens_per_gpu" || !row.keys.has(key)) continue;
      baseline.keys.fill(key, row.keys[key]);
      if (baseline.keys[key] != row.keys[key]) {
        refuse(
            "{}: {} is {} here and {} in another row; a baseline is one curve, so only requests_per_gpu may vary",
            row.place, key->name, shorten(to_text(key->type, row.keys[key])),
            shorten(to_text(key->type, baseline.keys[key])));
      }
    }
    if (!baseline.requests_per_gpu.empty() && baseline.requests_per_gpu.back() == row.keys["requests_per_gpu"]) {
      refuse("{}: requests_per_gpu = {} appears twice", row.place, row.keys["requests_per_gpu"]);
    }
    baseline.requests_per_gpu.push_back(row.keys["requests_per_gpu"]);
    baseline.step_ms.push_back(row.values[0]);
    baseline.user_tokens_per_s.push_back(row.values[1]);
  }
  return baseline;
}

}  // namespace moecarlo
