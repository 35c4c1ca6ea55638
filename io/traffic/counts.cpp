#include <cmath>

#include "io/keys/layer_list.hpp"
#include "io/placements/placements.hpp"
#include "io/text/words.hpp"
#include "io/traffic/recording.hpp"

namespace moecarlo {

void CountSheet::add_at(std::optional<int64_t> step, int32_t layer, size_t first, std::span<const double> counts) {
  constexpr size_t kMaxSeriesCells = size_t{1} << 28U;
  const size_t end = first + counts.size();
  if (end > kMaxSlots) refuse("layer {} has {} counts; at most {} are allowed", layer, end, kMaxSlots);
  width_ = std::max(width_, end);
  std::vector<double>& total = totals_[layer];
  if (total.size() < end) total.resize(end);
  double largest = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (!(counts[i] >= 0 && counts[i] < 1e100)) {
      refuse("{}layer {}, expert {}: the count is {}; counts must be finite and not negative",
             step ? fmt::format("step {}, ", *step) : "", layer, first + i,
             std::isnan(counts[i]) ? "NaN" : fmt::format("{}", counts[i]));
    }
    total[first + i] += counts[i];
    largest = std::max(largest, counts[i]);
  }
  whole_steps_ = whole_steps_ && step && largest <= kMaxGroupTokens && cells_ < kMaxSeriesCells;
  if (!whole_steps_) return;
  auto& layers = steps_[*step];
  if (largest == 0) return;
  std::vector<int32_t>& row = layers[layer];
  if (row.size() < end) {
    cells_ += end - row.size();
    row.resize(end);
  }
  for (size_t i = 0; i < counts.size(); ++i) {
    const auto whole = static_cast<int32_t>(counts[i]);
    row[first + i] += whole;
    whole_steps_ = whole_steps_ && whole == counts[i] && row[first + i] <= kMaxGroupTokens;
  }
}

void CountSheet::add(std::optional<int64_t> step, int32_t layer, std::span<const double> row) {
  if (has_rows_ && row.size() != width_) {
    refuse("layer {} has {} counts, and another row has {}; the rows must not be ragged", layer, row.size(),
           width_);
  }
  has_rows_ = true;
  add_at(step, layer, 0, row);
}

void CountSheet::add(std::optional<int64_t> step, int32_t layer, int expert, double count) {
  add_at(step, layer, expert, {&count, 1});
}

std::vector<int64_t> CountSheet::steps_in_order(std::span<const int32_t> layers, LoadedTraffic& loaded) const {
  std::vector<int64_t> used;
  int64_t unused = 0;
  int64_t partial = 0;
  size_t after_gap = 0;
  for (const auto& step : steps_) {
    const bool complete = std::ranges::all_of(layers, [&](int32_t layer) { return step.second.contains(layer); });
    if (complete) used.push_back(step.first);
    if (step.second.empty()) after_gap = used.size();
    unused += step.second.empty() ? 1 : 0;
    partial += complete || step.second.empty() ? 0 : 1;
  }
  if (ring_buffer) std::rotate(used.begin(), used.begin() + static_cast<std::ptrdiff_t>(after_gap), used.end());
  if (unused > 0) loaded.notices.push_back(fmt::format("dropped {}", counted(unused, "unused step")));
  if (partial > 0)
    loaded.notices.push_back(fmt::format("left out of replay {} that lack some layers", counted(partial, "step")));
  return used;
}

Traffic CountSheet::finish(const TrafficHints& hints, LoadedTraffic& loaded) {
  std::vector<RecordedLayer> recorded;
  for (const auto& [number, row] : totals_)
    recorded.push_back({number, std::ranges::any_of(row, [](double n) { return n > 0; })});
  std::vector<int32_t> layers;
  for (const int kept : choose_layers(recorded, hints, loaded)) layers.push_back(recorded[kept].number);

  Traffic traffic;
  traffic.layers = static_cast<int>(layers.size());
  traffic.top_k = hints.top_k;
  traffic.experts = hints.experts > 0 ? hints.experts : static_cast<int>(width_);
  std::vector<Placement> slots;
  if (!hints.placement.empty()) {
    const PlacementFile file = read_placement(hints.placement);
    if (hints.experts == 0) traffic.experts = file.experts();
    slots =
        file.for_model(LayerNumbers(traffic.layers, loaded.dense_layers), traffic.experts, hints.drafter_layers);
    if (slots[0].size() != width_)
      refuse("it counts {} slots, but traffic_placement has {}", width_, slots[0].size());
  } else if (std::cmp_greater(width_, traffic.experts) || (has_rows_ && std::cmp_less(width_, traffic.experts))) {
    refuse("it has counts for {} experts, but experts = {}; use the model that it was recorded on{}", width_,
           traffic.experts,
           std::cmp_greater(width_, traffic.experts)
               ? ", or if it counts slots, give their placement with traffic_placement"
               : "");
  } else if (hints.experts == 0 && !has_rows_) {
    loaded.notices.push_back(fmt::format("took experts = {} from the highest id", width_));
  }
  if (traffic.experts > kMaxExperts)
    refuse("it has counts for {} experts; at most {} are allowed", traffic.experts, kMaxExperts);

  const auto append = [&](auto& out, int layer, const auto& row) {
    const size_t start = out.size();
    out.resize(start + traffic.experts);
    for (size_t i = 0; i < row.size(); ++i) out[start + (slots.empty() ? i : slots[layer][i])] += row[i];
  };
  for (int layer = 0; layer < traffic.layers; ++layer) append(traffic.counts, layer, totals_[layers[layer]]);
  const auto steps = whole_steps_ ? steps_in_order(layers, loaded) : std::vector<int64_t>();
  // A long table may be far sparser than the series that it stands for.
  if (steps.size() * traffic.counts.size() > 64 * cells_ + (size_t{1} << 20U)) return traffic;
  traffic.series.reserve(steps.size() * traffic.counts.size());
  for (const int64_t step : steps) {
    for (int layer = 0; layer < traffic.layers; ++layer) append(traffic.series, layer, steps_[step][layers[layer]]);
    steps_.erase(step);
  }
  return traffic;
}

}  // namespace moecarlo
