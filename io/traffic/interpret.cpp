#include <cmath>

#include "io/formats/text/words.hpp"
#include "io/traffic/arrays.hpp"

// Decides what one file means: by what the user states, else by an engine's signature, else as a table, else by
// the shapes and values of its arrays.
namespace moecarlo {

int32_t layer_number(double value) {
  if (!(value >= 0 && value < 2 * kMaxLayers) || value != std::floor(value)) {
    refuse("a layer is numbered {}; layer numbers must be whole, from 0 to {}", value, 2 * kMaxLayers - 1);
  }
  return static_cast<int32_t>(value);
}

std::string interpret(Contents contents, TrafficHints hints, Recording& recording) {
  const StatedLayout layout(hints.layout);
  layout.rename_columns(contents, hints);
  const bool stated = layout.rank() > 0;
  if (!stated || layout.has_axis("pick")) {
    for (Array& array : contents.arrays) drop_padded_columns(array, hints);
  }
  const bool is_engines = hints.layout.empty() && hints.array.empty() && has_engine_signature(contents);
  if (!is_engines && hints.layout.empty()) tidy_matrices(contents, hints, recording);
  if (!is_engines && !stated) {
    if (auto source = interpret_table(contents, hints, recording)) return *source;
  }

  const std::vector<Family> families = choose_families(contents, hints, layout);
  const auto is_picks = [&](const Family& one) {
    if (stated) return layout.has_axis("pick");
    if (one.first().headerless) return true;
    return !names_counts(one.pattern) && one.pattern != "layer" &&
           (holds_picks(one.first(), hints) || holds_picks(one.members.back().array, hints));
  };
  const auto is_request = [&](const Family& one) {
    return is_picks(one) && one.first().rank() == 3 && one.first().shape[2] == families[0].first().shape.back();
  };
  if (families.size() > 1 && !std::ranges::all_of(families, is_request)) {
    refuse("several arrays could be the traffic: {}; choose one with traffic_array (--traffic-array NAME)",
           titles_of(families));
  }
  for (const Family& whole : families) {
    if (!stated && whole.members.size() == 1) check_is_traffic(whole.first(), hints);
    const Family family = stated ? whole : cut_by_layer(contents, whole);
    if (!stated && holds_pairs(whole, hints)) {
      add_pairs(family, recording);
    } else if (is_picks(whole)) {
      add_picks(contents, family, hints, layout, recording);
    } else {
      add_counts(contents, family, hints, layout, recording);
    }
  }
  return titles_of(families);
}

}  // namespace moecarlo
