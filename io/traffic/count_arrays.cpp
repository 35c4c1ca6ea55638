#include <cmath>

#include "io/formats/text/words.hpp"
#include "io/traffic/arrays.hpp"
#include "io/traffic/columns.hpp"
#include "io/traffic/slot_maps.hpp"

// Arrays of counts become rows of a CountSheet.
namespace moecarlo {
namespace {

using Step = std::optional<int64_t>;

class CountAdder {
 public:
  CountAdder(const Contents& contents, const Family& family, const TrafficHints& hints, const StatedLayout& layout,
             Recording& recording)
      : contents_(&contents),
        family_(&family),
        layout_(&layout),
        sheet_(&recording.counts),
        maps_(contents, hints),
        file_layer_(recording.file_layer) {
    for (const Array& array : contents.arrays) {
      if (array.leaf() == "forward_pass_id" && array.rank() == 1) pass_ = &array;
    }
  }

  void add(const Family::Member& member) {
    Array array = layout_->rank() > 0 ? layout_->arranged(member.array) : member.array;
    array.require_sound();
    if (!array.ragged.empty()) refuse("the rows of {} are ragged: {}", array.title(), array.ragged);
    if (array.name == "layer" && array.rank() == 2) return add_by_expert(array);
    if (array.shape.back() > kMaxSlots)
      refuse("{} has more than the {} counts allowed in a row", array.title(), kMaxSlots);
    map_ = maps_.find(array, layout_->counts_slots());
    const auto [number, outer] = family_->coordinates(member);
    if (layout_->rank() > 0) return add_stated(array, number, outer);
    if (array.rank() == 1) return add_vector(array, number, outer);
    if (array.rank() == 2) return add_matrix(array, number);
    sheet_->ring_buffer = !array.by_record;
    for (int64_t step = 0; step < array.shape[0]; ++step) {
      if (!array.lacks(step)) add_layers(step, array.slice(step));
    }
  }

 private:
  [[nodiscard]] bool numbered() const { return !family_->axes.empty(); }

  /// From [rank, step, layer, expert]. The numbers in a name give what the axes do not.
  void add_stated(const Array& array, int64_t number, Step outer) {
    const bool has_layers = layout_->has_axis("layer");
    const Step named_step = family_->mentions("rank") ? Step() : has_layers && numbered() ? Step(number) : outer;
    for (int64_t rank = 0; rank < array.shape[0]; ++rank) {
      for (int64_t index = 0; index < array.shape[1]; ++index) {
        const Step step = layout_->has_axis("step") ? Step(index) : named_step;
        const Array layers = array.slice(rank).slice(index);
        if (has_layers) add_layers(step, layers);
        if (!has_layers)
          add_row(step, file_layer_.value_or(layer_number(static_cast<double>(number))), layers.row(0));
      }
    }
  }

  void add_vector(const Array& counts, int64_t number, Step outer) {
    if (numbered() && (family_->mentions("expert_#") || family_->mentions("expert#"))) {
      if (family_->axes.size() > 1 || number >= kMaxExperts)
        refuse("{} is named after an expert, but is not one expert's count in each layer", counts.title());
      for (int64_t layer = 0; layer < counts.size(); ++layer)
        sheet_->add(std::nullopt, layer_number(static_cast<double>(layer)), static_cast<int>(number),
                    counts.at(layer));
      return;
    }
    const std::vector<double> row = counts.with_axis(0).row(0);
    if (file_layer_ && !family_->names_layers())
      return add_row(numbered() ? Step(number) : Step(), *file_layer_, row);
    const bool of_ranks = family_->mentions("rank") && !family_->mentions("step") && !family_->mentions("#_#");
    add_row(of_ranks ? std::nullopt : outer, number, row);
  }

  void add_matrix(const Array& counts, int64_t number) {
    const bool of_one_layer =
        numbered() && (family_->mentions("layer") || (counts.by_record && family_->pattern.ends_with('#')));
    if (of_one_layer || file_layer_) {
      for (int64_t step = 0; step < counts.shape[0]; ++step) {
        if (!counts.lacks(step)) add_row(step, of_one_layer ? number : *file_layer_, counts.row(step));
      }
      return;
    }
    const bool has_pass = pass_ != nullptr && number < pass_->size() && std::abs(pass_->at(number)) < kLargestStep;
    const int64_t step = has_pass ? static_cast<int64_t>(pass_->at(number)) : number;
    add_layers(numbered() && !family_->mentions("rank") ? Step(step) : Step(),
               counts.absent ? counts.without(*counts.absent) : counts);
  }

  /// From a table with a row for each expert and a column for each layer.
  void add_by_expert(const Array& counts) {
    const Array* experts = find_column(*contents_, counts, ColumnRole::kExpert);
    if (experts != nullptr) require_complete(*experts);
    const bool has_labels = counts.labels && std::ssize(*counts.labels) == counts.shape[1] && !counts.unlabelled;
    for (int64_t column = 0; column < counts.shape[1]; ++column) {
      const int32_t layer = layer_number(static_cast<double>(has_labels ? (*counts.labels)[column] : column));
      const std::vector<double> cells = counts.swapped(0, 1).row(column);
      if (experts == nullptr) sheet_->add(std::nullopt, layer, cells);
      for (int64_t row = 0; experts != nullptr && row < counts.shape[0]; ++row) {
        const auto expert = static_cast<int>(whole_cell(*experts, row, "expert id", 0, kMaxSlots - 1));
        sheet_->add(std::nullopt, layer, expert, cells[row]);
      }
    }
  }

  void add_layers(Step step, const Array& matrix) {
    if (map_ != nullptr && map_->rank() > 1 && map_->shape[map_->rank() - 2] != matrix.shape[0])
      refuse("{} does not match {}", matrix.title(), map_->title());
    for (int64_t layer = 0; layer < matrix.shape[0]; ++layer) add_row(step, layer, matrix.row(layer));
  }

  void add_row(Step step, int64_t number, const std::vector<double>& counts) {
    const int32_t layer = layer_number(static_cast<double>(number));
    if (map_ == nullptr) return sheet_->add(step, layer, counts);
    sheet_->add(step, layer, maps_.by_expert(counts, experts_of_slots(step, layer), layer));
  }

  /// A map with an axis of steps may be logged only when it changes.
  [[nodiscard]] std::vector<double> experts_of_slots(Step step, int32_t layer) const {
    Array map = *map_;
    if (map.rank() == 3) {
      int64_t latest = step.value_or(-1);
      while (latest >= 0 && latest < map.shape[0] && map.lacks(latest)) --latest;
      if (latest < 0 || latest >= map.shape[0]) refuse("{} has no map for step {}", map.title(), step.value_or(0));
      map = map.slice(latest);
    }
    if (map.rank() == 1) return map.with_axis(0).row(0);
    if (map.rank() > 2 || layer >= map.shape[0]) refuse("layer {} does not match {}", layer, map_->title());
    return map.row(layer);
  }

  const Contents* contents_;
  const Family* family_;
  const StatedLayout* layout_;
  CountSheet* sheet_;
  SlotMaps maps_;
  std::optional<int32_t> file_layer_;
  const Array* pass_ = nullptr;
  const Array* map_ = nullptr;
};

}  // namespace

void add_counts(const Contents& contents, const Family& family, const TrafficHints& hints,
                const StatedLayout& layout, Recording& recording) {
  CountAdder adder(contents, family, hints, layout, recording);
  for (const auto& member : family.members) adder.add(member);
}

void add_pairs(const Family& family, Recording& recording) {
  const auto add_list = [&](const Array& pairs, int64_t number) {
    const int32_t layer = recording.file_layer.value_or(layer_number(static_cast<double>(number)));
    for (int64_t row = 0; row < pairs.shape[0]; ++row) {
      const std::vector<double> pair = pairs.row(row);
      if (pair[0] != kPadding) recording.counts.add(std::nullopt, layer, static_cast<int>(pair[0]), pair[1]);
    }
  };
  for (const Family::Member& member : family.members) {
    const Array& array = member.array;
    array.require_sound();
    const int64_t number = family.coordinates(member).first;
    if (array.rank() == 2) add_list(array, number);
    for (int64_t i = 0; array.rank() == 3 && i < array.shape[0]; ++i)
      add_list(array.slice(i), array.by_record && !family.axes.empty() ? number : i);
  }
}

}  // namespace moecarlo
