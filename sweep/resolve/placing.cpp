#include "sweep/resolve/placing.hpp"

#include "io/text/words.hpp"
#include "sweep/resolve/keys.hpp"
#include "sweep/resolve/resolve.hpp"

namespace moecarlo {

Placing resolve_placing(Sweep sweep, Inputs& inputs) {
  Settings& settings = sweep.front().settings;
  if (sweep.size() > 1 || settings.count() > 1) refuse("place writes one placement, so no key may be a list");
  const std::string engine = settings.has("engine") ? interned(settings.values("engine").front()) : "";
  if (!is_one_of(engine, names_of(placement_formats()))) {
    refuse("place needs --engine sglang, trtllm or ascend{}",
           engine.empty() ? "" : fmt::format("; {} loads no placement file", engine));
  }
  if (!settings.has("placement") && !settings.has("placement_file")) settings.set("placement", {intern("refined")});
  const Point point = expand(sweep, inputs).front();
  const Row& row = point.keys.row;
  if (row["interval"] > 0)
    refuse("interval = {} makes many plans, and place writes one; it must be 0", row["interval"]);
  if (point.spec.scenario.main().routing->is_forced())
    refuse("routing = {} has no popularity to place by; give traffic, or another routing", row.text("routing"));
  const PlacementFormat& format = find_named(placement_formats(), engine);
  if (!row.has("model") && row.text("dense_layers") == "none" && format.counts_dense_layers) {
    inputs.notes().warn(
        "no_dense_layers",
        "the model is taken to have no dense layers; if it has, give model or dense_layers, or the engine will "
        "refuse the file");
  }
  return {point, with_sampling_keys(point, parse_keys("placement=linear"), inputs), &format,
          LayerNumbers(row.whole("layers"), row.text("dense_layers"))};
}

}  // namespace moecarlo
