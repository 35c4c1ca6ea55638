#include "sweep/resolve/stages.hpp"

#include "sweep/resolve/keys.hpp"
#include "sweep/resolve/resolve.hpp"

namespace moecarlo {

CauseStages take_causes_away(const Point& point, Inputs& inputs) {
  const auto changed = [&](const Point& from, std::string_view words) {
    return with_sampling_keys(from, words.empty() ? Row() : parse_keys(words), inputs);
  };
  // The stages are compared by their experts alone, so they need no baseline.
  const auto without = [](Point from, Field key) {
    from.keys.row.clear(key);
    return from;
  };
  const RoutingModel& routing = *point.spec.scenario.main().routing;
  const Batch& batch = point.spec.scenario.batch();
  CauseStages stages;
  stages.whole = point;
  stages.dispatched =
      changed(without(point, "baseline"), routing.source == Source::kReplay ? "routing=measured" : "");
  stages.stale = changed(stages.dispatched, "dispatch=random");
  stages.planned = changed(without(stages.stale, "plan_traffic"), "drift=0 window=0 interval=0 stride=1");
  // Forced balance has no use for these keys, so they are fixed, and a sweep over them shares the stages below.
  stages.correlated = changed(
      stages.planned, routing.is_forced() ? "" : "routing=uniform_slots placement=eplb skew=0 popularity_seed=0");
  stages.independent = changed(stages.correlated, batch.tokens > batch.requests ? "request_correlation=0" : "");
  stages.balanced = changed(stages.independent, "routing=balanced steps=1");
  return stages;
}

}  // namespace moecarlo
