#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

#include "io/keys/layer_list.hpp"
#include "io/text/words.hpp"
#include "io/traffic/families.hpp"
#include "io/traffic/recording.hpp"

// Decides what a file's arrays mean, by their names where those are known and otherwise by their shapes.
namespace moecarlo {
namespace {

/// In order of preference.
constexpr std::array<std::string_view, 14> kKnownNames{"logical_count",    "global_physical_count",
                                                       "routed_experts",   "per_layer_counts",
                                                       "expert_counts",    "expert_count",
                                                       "counts",           "expert_load",
                                                       "topk_ids",         "expert_ids",
                                                       "selected_experts", "routed",
                                                       "experts",          "layers"};

bool is_placement(const Family& family) {
  return family.mentions("_to_logical") || family.mentions("_to_physical");
}

bool could_be_traffic(const Family& family, const TrafficHints& hints) {
  const Array& array = family.first();
  if (array.headerless) return true;
  if (is_placement(family) || array.rank() > 4) return false;
  if (array.rank() == 1 && family.axes.empty()) return array.name.empty() || is_one_of(family.stem(), kKnownNames);
  return array.rank() < 4 || holds_picks(array, hints);
}

bool fits_model(const Family& family, const TrafficHints& hints) {
  const Array& array = family.first();
  if (array.headerless || holds_picks(array, hints)) return true;
  return hints.experts == 0 ? !family.mentions("weight") && !family.mentions("prob") && !family.mentions("logit")
                            : array.shape.back() == hints.experts || !hints.placement.empty();
}

/// Matrices of counts belong together only if their names say that they are steps, ranks or layers.
std::vector<Family> candidates_in(const Contents& contents, const TrafficHints& hints) {
  std::vector<Family> candidates;
  for (Family& family : find_families(contents)) {
    if (!could_be_traffic(family, hints)) continue;
    const auto mentioned = [&](std::string_view word) { return family.mentions(word); };
    const bool together = family.first().rank() == 1 || holds_picks(family.first(), hints) ||
                          family.pattern == "#" ||
                          std::ranges::any_of(std::array{"step", "iter", "pass", "rank", "layer", "/#"}, mentioned);
    if (together && (hints.array.empty() || std::ranges::none_of(family.members, [&](auto& one) {
                       return one.array.name == hints.array;
                     }))) {
      candidates.push_back(std::move(family));
      continue;
    }
    for (const auto& member : family.members) candidates.push_back({plain_name(member.array.name), {member}, {}});
  }
  return candidates;
}

template <class Wanted>
bool narrow(std::vector<Family>& families, const Wanted& wanted) {
  if (std::ranges::none_of(families, wanted)) return false;
  std::erase_if(families, [&](const Family& family) { return !wanted(family); });
  return true;
}

std::string listed(const std::vector<Family>& families) {
  std::vector<std::string> titles;
  for (size_t i = 0; i < std::min<size_t>(families.size(), 8); ++i) titles.push_back(families[i].title());
  return fmt::format("{}", fmt::join(titles, ", "));
}

std::vector<Family> choose(const Contents& contents, const TrafficHints& hints) {
  std::vector<Family> families = candidates_in(contents, hints);
  const std::string wanted = plain_name(hints.array);
  if (!wanted.empty()) {
    if (narrow(families,
               [&](const Family& one) { return one.pattern == wanted || one.pattern.starts_with(wanted + "/"); }) ||
        narrow(families, [&](const Family& one) { return one.stem() == wanted; })) {
      return families;
    }
    refuse("traffic_array = {} is not in it; it holds {}", quote(hints.array),
           families.empty() ? "none" : listed(families));
  }
  for (const std::string_view name : kKnownNames) {
    if (narrow(families, [&](const Family& one) { return one.stem() == name; })) break;
  }
  narrow(families, [&](const Family& one) { return fits_model(one, hints); });
  narrow(families, [](const Family& one) { return one.first().rank() > 1 || one.members.size() > 1; });
  // An array that could not be laid out may be the one that was meant, or a layer of it.
  for (const Array& array : contents.arrays) {
    const auto label = split_label(array.name);
    const bool sibling = !families.empty() && label && families[0].pattern == plain_name(label->first) + "#";
    const bool unrivalled = families.empty() || (is_one_of(plain_name(array.leaf()), kKnownNames) &&
                                                 !is_one_of(families[0].stem(), kKnownNames));
    if (array.rank() == 0 && (sibling || unrivalled)) array.require_sound();
  }
  if (families.empty())
    refuse("it holds no array of expert counts [layer, expert] or of picks [token, layer, pick]{}",
           contents.notices.empty() ? "" : "; reading it " + contents.notices.front());
  return families;
}

/// Bare integers are [token, layer, pick], over all of the model's layers.
Array shape_headerless(const Array& flat, const TrafficHints& hints) {
  flat.require_sound();
  if (hints.layers == 0 || hints.top_k == 0) {
    refuse("it holds picks with no shape; give model, or else layers, dense_layers and top_k");
  }
  const int layers = LayerNumbers(hints.layers, hints.dense_layers).total;
  if (flat.size() % (int64_t{layers} * hints.top_k) != 0) {
    refuse("{} is not a whole number of tokens with {} layers and {} picks", flat.title(), layers, hints.top_k);
  }
  return Array::dense(flat.name, {flat.size() / layers / hints.top_k, layers, hints.top_k}, flat.dtype, flat.data);
}

/// From an array of [token, pick] for each layer.
Picks stack_layers(const Family& family, std::span<const Family::Member> members) {
  Picks picks;
  int64_t tokens = 0;
  int64_t width = 0;
  int64_t values = 0;
  for (const auto& member : members) {
    member.array.require_sound();
    picks.layer_numbers.push_back(layer_number(static_cast<double>(family.coordinates(member).first)));
    tokens = std::max(tokens, member.array.shape[0]);
    width = std::max(width, member.array.shape[1]);
    values += member.array.size();
  }
  const std::vector<int64_t> shape{tokens, std::ssize(members), width};
  const bool repeats =
      std::ranges::adjacent_find(picks.layer_numbers, std::greater_equal<>()) != picks.layer_numbers.end();
  if (repeats || element_count(shape) > 32 * values) refuse("{} are not the layers of one trace", family.title());
  for (const auto& member : members) {
    // Nothing says which tokens a shorter layer lacks.
    if (member.array.shape[0] != tokens) {
      refuse("{} has {} tokens where another layer has {}; the layers must not be ragged", member.array.title(),
             member.array.shape[0], tokens);
    }
  }
  Column stacked;
  std::vector<double> row(width);
  for (int64_t token = 0; token < tokens; ++token) {
    for (const auto& member : members) {
      std::ranges::fill(row, kPadding);
      member.array.read(token * member.array.strides[0], std::span(row).first(member.array.shape[1]));
      for (const double id : row) stacked.push(id);
    }
  }
  picks.ids = std::move(stacked).finish(family.pattern, shape);
  return picks;
}

void add_picks(const Contents& contents, const Family& family, const TrafficHints& hints,
               std::vector<Picks>& requests) {
  const size_t before = requests.size();
  const bool by_layer = family.first().rank() == 2 && family.members.size() > 1;
  for (size_t first = 0, end = 0; by_layer && first < family.members.size(); first = end) {
    const auto request_of = [&](size_t i) { return family.coordinates(family.members[i]).second; };
    while (end < family.members.size() && request_of(end) == request_of(first)) ++end;
    requests.push_back(stack_layers(family, std::span(family.members).subspan(first, end - first)));
  }
  for (size_t i = 0; !by_layer && i < family.members.size(); ++i) {
    const Array& array = family.members[i].array;
    Array ids = array.headerless ? shape_headerless(array, hints) : array.rank() == 2 ? array.with_axis(1) : array;
    for (int64_t request = 0; ids.rank() == 4 && request < ids.shape[0]; ++request)
      requests.push_back({ids.slice(request), {}, {}});
    if (ids.rank() != 3) continue;
    // Scripts that stack a list of layers get [layer, token, pick].
    const auto is_layers = [&](int64_t length) {
      return hints.layers == 0
                 ? length <= 256
                 : length == hints.layers || length == LayerNumbers(hints.layers, hints.dense_layers).total;
    };
    requests.push_back({is_layers(ids.shape[0]) && !is_layers(ids.shape[1]) ? ids.swapped(0, 1) : ids, {}, {}});
  }
  const Array* request =
      requests.size() == before + 1 ? find_column(contents, family.first(), request_column_names()) : nullptr;
  for (int64_t token = 1;
       request != nullptr && request->size() == requests.back().ids.shape[0] && token < request->size(); ++token) {
    if (request->at(token) != request->at(token - 1)) requests.back().request_starts.push_back(token);
  }
}

/// Adds the rows of a family of counts, through the file's own map from slots to experts if it counts slots.
class CountAdder {
 public:
  CountAdder(const Contents& contents, const Family& family, const TrafficHints& hints, CountSheet& sheet)
      : family_(&family), sheet_(&sheet), experts_(hints.experts) {
    for (const Array& array : contents.arrays) {
      if (array.leaf() == "forward_pass_id" && array.rank() == 1) pass_ = &array;
      if (family.mentions("physical") && array.leaf().ends_with("physical_to_logical_map") && array.rank() == 2)
        map_ = &array;
    }
    if (family.mentions("physical") && map_ == nullptr && hints.placement.empty()) {
      refuse("{} counts slots, and the file does not say which experts they held; give that with traffic_placement",
             family.title());
    }
    for (int64_t layer = 0; map_ != nullptr && hints.experts == 0 && layer < map_->shape[0]; ++layer) {
      for (const double id : row_of(*map_, layer))
        experts_ = id >= experts_ && id < kMaxExperts ? static_cast<int>(id) + 1 : experts_;
    }
  }

  void add(const Family::Member& member) {
    Array array = member.array;
    array.require_sound();
    if (!array.ragged.empty()) refuse("the rows of {} are ragged: {}", array.title(), array.ragged);
    if (array.shape.back() > kMaxSlots)
      refuse("{} has more than the {} counts allowed in a row", array.title(), kMaxSlots);
    const auto [number, outer] = family_->coordinates(member);
    const bool numbered = !family_->axes.empty();
    if (array.rank() == 1 && numbered && (family_->mentions("expert_#") || family_->mentions("expert#")))
      return add_expert(array, number);
    const bool of_ranks = family_->mentions("rank") && !family_->mentions("step") && !family_->mentions("#_#");
    if (array.rank() == 1) return add_row(of_ranks ? std::nullopt : outer, number, row_of(array.with_axis(0), 0));
    if (array.rank() == 2 && numbered && family_->mentions("layer")) {
      for (int64_t step = 0; step < array.shape[0]; ++step) add_row(step, number, row_of(array, step));
    } else if (array.rank() == 2) {
      const bool has_pass = pass_ != nullptr && number < pass_->size() && std::abs(pass_->at(number)) < 1e15;
      const int64_t step = has_pass ? static_cast<int64_t>(pass_->at(number)) : number;
      add_matrix(numbered && !family_->mentions("rank") ? std::optional(step) : std::nullopt,
                 array.name == "layer" ? array.swapped(0, 1) : array);
    } else if (array.rank() == 3) {
      sheet_->ring_buffer = true;
      for (int64_t step = 0; step < array.shape[0]; ++step) add_matrix(step, array.slice(step));
    }
  }

 private:
  static std::vector<double> row_of(const Array& matrix, int64_t row) {
    std::vector<double> values(matrix.shape[1]);
    if (!values.empty()) matrix.read(row * matrix.strides[0], values);
    return values;
  }

  /// From one expert's count in each layer.
  void add_expert(const Array& counts, int64_t expert) {
    if (family_->axes.size() > 1 || expert >= kMaxExperts) {
      refuse("{} is named after an expert, but is not one expert's count in each layer", counts.title());
    }
    for (int64_t layer = 0; layer < counts.size(); ++layer)
      sheet_->add(std::nullopt, layer_number(static_cast<double>(layer)), static_cast<int>(expert),
                  counts.at(layer));
  }

  void add_matrix(std::optional<int64_t> step, const Array& matrix) {
    if (map_ != nullptr && map_->shape != matrix.shape)
      refuse("{} does not match {}", matrix.title(), map_->title());
    for (int64_t layer = 0; layer < matrix.shape[0]; ++layer) add_row(step, layer, row_of(matrix, layer));
  }

  void add_row(std::optional<int64_t> step, int64_t number, const std::vector<double>& counts) {
    const int32_t layer = layer_number(static_cast<double>(number));
    if (map_ == nullptr) return sheet_->add(step, layer, counts);
    if (layer >= map_->shape[0] || std::ssize(counts) != map_->shape[1])
      refuse("layer {} does not match {}", layer, map_->title());
    std::vector<double> by_expert(experts_);
    const auto experts = row_of(*map_, layer);
    for (size_t slot = 0; slot < counts.size(); ++slot) {
      if (!(experts[slot] >= 0 && experts[slot] < experts_) || !(counts[slot] >= 0)) {
        refuse("layer {}, slot {}: expert {} has the count {}; ids run from 0 to {}, and counts are not negative",
               layer, slot, experts[slot], counts[slot], experts_ - 1);
      }
      by_expert[static_cast<size_t>(experts[slot])] += counts[slot];
    }
    sheet_->add(step, layer, by_expert);
  }

  const Family* family_;
  CountSheet* sheet_;
  int experts_;
  const Array* pass_ = nullptr;
  const Array* map_ = nullptr;
};

}  // namespace

bool holds_picks(const Array& array, const TrafficHints& hints) {
  constexpr int64_t kRowsToTry = 4096;
  const int64_t width = array.shape.back();
  if (array.rank() < 2 || width > kMaxTopK || (width == hints.experts && width != hints.top_k)) return false;
  if (array.rank() == 2 && width != hints.top_k && array.shape[0] < 200 && !split_label(array.name) && width > 16)
    return false;
  // Picks are small distinct integers whose sum varies; the rows of counts from one step all have the same sum.
  int64_t rows = 0;
  int64_t distinct = 0;
  int64_t like_previous = 0;
  double previous = 0;
  std::vector<double> values(width);
  const int64_t total = array.size() / width;
  for (int64_t i = 0; i < std::min(total, kRowsToTry); ++i) {
    int64_t position = 0;
    int64_t rest = total <= kRowsToTry || i < kRowsToTry / 2 ? i : total - kRowsToTry + i;
    for (int axis = array.rank() - 2; axis >= 0; rest /= array.shape[axis--])
      position += rest % array.shape[axis] * array.strides[axis];
    array.read(position, values);
    if (std::ranges::any_of(values, [](double id) { return id != std::floor(id); })) return false;
    std::ranges::sort(values);
    if (values.back() <= 0) continue;
    ++rows;
    const auto picks = std::span(std::ranges::upper_bound(values, kPadding), values.end());
    distinct += values.back() < kMaxExperts && std::ranges::adjacent_find(picks) == picks.end() ? 1 : 0;
    const double sum = std::accumulate(values.begin(), values.end(), 0.0);
    like_previous += std::exchange(previous, sum) == sum ? 1 : 0;
  }
  if (width == hints.top_k || (hints.experts > 0 && rows == 0 && width < hints.experts / 4)) return true;
  if (array.rank() == 2 && array.shape[0] <= 256 && hints.experts == 0 && array.name.empty()) return false;
  return rows > 0 && 10 * distinct >= 9 * rows && (rows == 1 || 2 * like_previous < rows || width <= 2);
}

std::string interpret(const Contents& contents, const TrafficHints& hints, Recording& recording) {
  if (auto source = interpret_table(contents, hints, recording)) return *source;
  const std::vector<Family> families = choose(contents, hints);
  const auto is_picks = [&](const Family& one) {
    return one.first().headerless ||
           (!one.mentions("count") && !one.mentions("load") &&
            (holds_picks(one.first(), hints) || holds_picks(one.members.back().array, hints)));
  };
  const auto is_request = [&](const Family& one) {
    return is_picks(one) && one.first().rank() == 3 && one.first().shape[2] == families[0].first().shape.back();
  };
  if (families.size() > 1 && !std::ranges::all_of(families, is_request)) {
    refuse("several arrays could be the traffic: {}; choose one with traffic_array (--traffic-array NAME)",
           listed(families));
  }
  for (const Family& whole : families) {
    const Family family = cut_by_layer(contents, whole);
    if (is_picks(whole)) {
      add_picks(contents, family, hints, recording.requests);
      continue;
    }
    CountAdder adder(contents, family, hints, recording.counts);
    for (const auto& member : family.members) adder.add(member);
  }
  return listed(families);
}

}  // namespace moecarlo
