#include "io/config/keys/layer_list.hpp"
#include "io/formats/text/words.hpp"
#include "io/traffic/arrays.hpp"
#include "io/traffic/columns.hpp"

// Arrays of picks become requests of [token, layer, pick].
namespace moecarlo {
namespace {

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

/// Scripts that stack a list of layers get [layer, token, pick].
bool is_layer_major(const Array& ids, const TrafficHints& hints) {
  constexpr int64_t kUsualMostLayers = 256;
  const auto is_layers = [&](int64_t length) {
    if (hints.layers == 0) return length <= kUsualMostLayers;
    const int total = LayerNumbers(hints.layers, hints.dense_layers).total;
    return length == hints.layers || (length >= total && length <= total + hints.drafter_layers);
  };
  return is_layers(ids.shape[0]) && !is_layers(ids.shape[1]);
}

void add_by_layer(const Family& family, std::vector<Picks>& requests) {
  for (size_t first = 0, end = 0; first < family.members.size(); first = end) {
    const auto request_of = [&](size_t i) { return family.coordinates(family.members[i]).second; };
    while (end < family.members.size() && request_of(end) == request_of(first)) ++end;
    requests.push_back(stack_layers(family, std::span(family.members).subspan(first, end - first)));
  }
}

void add_whole(const Array& array, const TrafficHints& hints, const StatedLayout& layout,
               std::vector<Picks>& requests) {
  const Array ids = layout.rank() > 0   ? layout.arranged(array)
                    : array.headerless  ? shape_headerless(array, hints)
                    : array.rank() == 2 ? array.with_axis(1)
                                        : array;
  if (ids.rank() == 3) {
    const bool turn = array.rank() == 3 && !array.by_record && is_layer_major(ids, hints);
    requests.push_back({turn ? ids.swapped(0, 1) : ids, {}, {}});
  }
  for (int64_t request = 0; ids.rank() == 4 && request < ids.shape[0]; ++request)
    requests.push_back({ids.slice(request), {}, {}});
}

}  // namespace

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
               const StatedLayout& layout, Recording& recording) {
  std::vector<Picks>& requests = recording.requests;
  const size_t before = requests.size();
  if (family.first().rank() == 2 && family.members.size() > 1 && !layout.has_axis("layer")) {
    Family layers = family;
    for (Family::Member& member : layers.members) {
      if (layout.rank() > 0) member.array = layout.arranged(member.array).slice(0).swapped(0, 1).slice(0);
    }
    add_by_layer(layers, requests);
  } else {
    for (const Family::Member& member : family.members) add_whole(member.array, hints, layout, requests);
    select_phase(contents, std::span(requests).subspan(before), hints, recording);
  }
  const Array* request =
      requests.size() == before + 1 ? find_column(contents, family.first(), ColumnRole::kRequest) : nullptr;
  if (request == nullptr || request->size() != requests.back().ids.shape[0]) return;
  for (int64_t token = 1; token < request->size(); ++token) {
    if (request->at(token) != request->at(token - 1)) requests.back().request_starts.push_back(token);
  }
}

}  // namespace moecarlo
