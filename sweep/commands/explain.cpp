#include "sweep/commands/explain.hpp"

#include "io/keys/settings.hpp"
#include "sweep/resolve/resolve.hpp"

namespace moecarlo {
namespace {

/// Balanced, the five stages, and the point itself, which differs from the fifth only under replay.
constexpr size_t kRungs = 7;

/// The rungs are made from the top down, by taking causes away.
std::array<Point, kRungs> ladder_of(const Point& top, Inputs& inputs) {
  std::array<Point, kRungs> ladder;
  ladder.fill(top);
  Point point = top;
  Row& row = point.row;
  row.clear("baseline");
  const auto settle = [&](size_t rung) {
    resolve_sampling(point, inputs, false);
    ladder[rung] = point;
  };
  if (row.text("routing") == "replay") row.set_text("routing", "measured");
  settle(5);
  row.set_text("dispatch", "random");
  settle(4);
  row["drift"] = row["window"] = row["interval"] = 0;
  row["stride"] = 1;
  row.clear("plan_traffic");
  settle(3);
  if (row.text("routing") != "balanced") row.set_text("routing", "uniform_slots");
  row.set_text("placement", "eplb");
  row["skew"] = row["popularity_seed"] = 0;
  // Forced balance has no use for the placement, so sweeps over it share these rungs.
  if (find_named(routing_models(), top.row.text("routing")).is_forced()) point = ladder[3];
  settle(2);
  row["request_correlation"] = row["tokens_per_gpu"] > row["requests_per_gpu"] ? 0 : row["request_correlation"];
  settle(1);
  row.set_text("routing", "balanced");
  row["steps"] = 1;
  settle(0);
  return ladder;
}

Explanation differences(std::span<const Point> ladder) {
  Explanation explanation;
  explanation.balanced_ms = ladder[0].row["expert_ms"];
  for (size_t rung = 1; rung < kRungs; ++rung) {
    const Row& below = ladder[rung - 1].row;
    const Row& above = ladder[rung].row;
    const size_t cause = rung == kRungs - 1 ? 1 : rung - 1;
    explanation.ratio[cause] += above["max_over_mean"] - below["max_over_mean"];
    explanation.ms[cause] += above["expert_ms"] - below["expert_ms"];
    if (above["max_over_mean"] == below["max_over_mean"]) continue;
    explanation.ratio_se[cause] = std::hypot(explanation.ratio_se[cause], above["max_over_mean_se"],
                                             rung == 1 ? 0 : below["max_over_mean_se"]);
  }
  return explanation;
}

}  // namespace

std::string Explanation::verdict(const Row& row) const {
  const auto remedy = [&](const Cause& cause) {
    if (cause.key.empty() || row.text(require_key(cause.key)) == cause.value) return std::string(cause.remedy);
    return fmt::format("{}, as does {} = {}", cause.remedy, cause.key, cause.value);
  };
  const auto largest = [](const auto& values) {
    return static_cast<size_t>(std::ranges::max_element(values) - values.begin());
  };
  const size_t top = largest(ratio);
  if (ratio[top] <= 0) return "There is no imbalance to explain.";
  const Cause& cause = kCauses[top];
  std::string text =
      fmt::format("{} ({}) matters most: it adds {:.3f} to max/mean", cause.name, cause.meaning, ratio[top]);
  if (!std::isnan(ms[top])) text += fmt::format(" and {:.3g} ms to a step", ms[top]);
  text += fmt::format("; {}.", remedy(cause));
  if (const size_t costliest = largest(ms); ms[costliest] > 0 && costliest != top) {
    text += fmt::format(" In time, {} costs more, {:.3g} ms; {}.", kCauses[costliest].name, ms[costliest],
                        remedy(kCauses[costliest]));
  }
  return text;
}

std::vector<Explanation> explain(std::vector<Point>& points, Inputs& inputs, const Execution& how) {
  if (points.size() * kRungs > kMaxPoints)
    refuse("explain takes at most {} points, and the sweep has {}", kMaxPoints / kRungs, points.size());
  std::vector<Point> all;
  for (const Point& point : points) std::ranges::move(ladder_of(point, inputs), std::back_inserter(all));
  Study study(std::move(all), inputs);
  execute(study, inputs, how);
  std::vector<Explanation> explanations;
  for (size_t i = 0; i < points.size(); ++i) {
    const auto ladder = std::span(study.points).subspan(i * kRungs, kRungs);
    explanations.push_back(differences(ladder));
    points[i] = ladder.back();
  }
  return explanations;
}

}  // namespace moecarlo
