#include <cmath>

#include "io/traffic/columns.hpp"
#include "io/traffic/families.hpp"
#include "io/traffic/recording.hpp"

// Traffic as a forward hook writes it: a record for each layer and batch.
namespace moecarlo {
namespace {

using Members = std::vector<Family::Member>;
constexpr int64_t kMaxRecords = 1 << 21;

Family of_layers(Members members) {
  if (members.empty()) refuse("none of its records holds traffic");
  std::ranges::stable_sort(members, {}, &Family::Member::numbers);
  return {"#/layer_#", std::move(members), {0, 1}};
}

/// A member for each index of the first axis, numbered by that and then by the member's own last number.
Members slices_of(const Family& family) {
  Members slices;
  for (const auto& member : family.members) {
    member.array.require_sound();
    if (std::ssize(slices) + member.array.shape[0] > kMaxRecords)
      refuse("{} has more than the {} records allowed", family.title(), kMaxRecords);
    for (int64_t i = 0; i < member.array.shape[0]; ++i) {
      if (!member.array.lacks(i)) slices.push_back({{i, family.coordinates(member).first}, member.array.slice(i)});
    }
  }
  return slices;
}

/// Each record's first number is its row in the columns beside `field`.
Family by_column(const Contents& contents, const Array& field, const Array& layers, Members records) {
  layers.require_sound();
  const Array* requests = find_column(contents, field, ColumnRole::kRequest);
  const Array* steps = find_column(contents, field, ColumnRole::kStep);
  // Rows of counts from one step are summed; otherwise a layer that comes again starts another batch.
  const bool summed = steps != nullptr && !records.empty() && records.front().array.rank() == 1;
  using Batch = std::tuple<double, double, int64_t>;
  std::map<std::tuple<double, double, int32_t>, int64_t> seen;
  std::map<Batch, int64_t> batches;
  std::vector<const int64_t*> batch_of;
  for (Family::Member& record : records) {
    const int64_t row = record.numbers[0];
    const double request = requests != nullptr ? requests->at(row) : 0;
    const double step = steps != nullptr ? steps->at(row) : 0;
    if (std::isnan(request) || std::isnan(step)) refuse("record {}: its request or step is NaN", row + 1);
    if (layers.lacks(row)) require_complete(layers);
    const int32_t layer = layer_number(layers.at(row));
    batch_of.push_back(&batches[{request, step, summed ? 0 : seen[{request, step, layer}]++}]);
    record.numbers = {0, layer};
  }
  int64_t count = 0;
  for (auto& batch : batches) batch.second = count++;
  for (size_t i = 0; i < records.size(); ++i) records[i].numbers[0] = *batch_of[i];
  return of_layers(std::move(records));
}

}  // namespace

Family cut_by_layer(const Contents& contents, Family family) {
  const Array& first = family.first();
  if (first.rank() == 3 && family.members.size() > 1 && (first.by_record || family.names_layers()))
    return of_layers(slices_of(family));
  if (first.rank() == 3 && family.members.size() == 1) {
    // Beside a plain array, a list of layers may as well label the second axis.
    const Array* layers = find_column(contents, first, ColumnRole::kLayer);
    if (layers != nullptr && (first.by_record || first.shape[1] != first.shape[0]))
      return by_column(contents, first, *layers, slices_of(family));
  }
  if (first.rank() <= 2 && !first.headerless && family.pattern.ends_with("/#") && family.axes.size() == 1) {
    // Tensors in records stand alone as "field/N".
    Array field;
    field.name = first.name.substr(0, first.name.rfind('/'));
    field.shape = {std::ssize(family.members)};
    if (const Array* layers = find_column(contents, field, ColumnRole::kLayer);
        layers != nullptr && layers->by_record) {
      for (int64_t row = 0; auto& member : family.members) member.numbers = {row++};
      return by_column(contents, field, *layers, std::move(family.members));
    }
  }
  return family;
}

}  // namespace moecarlo
