#include "sweep/commands/commands.hpp"
#include "sweep/commands/point_tables.hpp"
#include "sweep/resolve/baselines.hpp"
#include "sweep/resolve/resolve.hpp"
#include "sweep/resolve/stages.hpp"
#include "sweep/run/assumptions.hpp"
#include "sweep/run/listing.hpp"

namespace moecarlo {
namespace {

struct Cause {
  std::string_view name;
  std::string_view meaning;
  std::string_view remedy;
  /// A further remedy, for a point that does not have it yet.
  std::string_view dispatch = {};
  std::string_view placement = {};
};

constexpr std::array<Cause, 5> kCauses{{
    {"sampling", "the randomness of routing itself", "a larger requests_per_gpu shrinks it", "optimal"},
    {"correlation", "tokens of one request picking alike",
     "it grows with tokens_per_request and request_correlation, and a larger requests_per_gpu shrinks it"},
    {"placement_error", "skew that the placement leaves", "more redundant_slots act on it", "", "refined"},
    {"staleness", "planning on noisy, old or other traffic",
     "a shorter interval, a longer window or a fresher plan_traffic acts on it"},
    {"dispatch_error", "an uneven split among an expert's copies", "another dispatch rule acts on it"},
}};

/// From the fewest causes to all, each with the cause that it adds. What replayed tokens add to measured popularity
/// is more correlation.
constexpr std::array<Named<Point CauseStages::*>, 7> kStages{{
    {"", &CauseStages::balanced},
    {"sampling", &CauseStages::independent},
    {"correlation", &CauseStages::correlated},
    {"placement_error", &CauseStages::planned},
    {"staleness", &CauseStages::stale},
    {"dispatch_error", &CauseStages::dispatched},
    {"correlation", &CauseStages::whole},
}};

/// What each cause adds. The ratios sum to max_over_mean - 1, and the times to expert_ms less `balanced_ms`.
struct Explanation {
  std::array<double, kCauses.size()> ratio{};
  std::array<double, kCauses.size()> ratio_se{};  ///< as if the stages were independent, which overstates it
  std::array<double, kCauses.size()> ms{};
  std::array<double, kCauses.size()> exchange_ms{};  ///< what it adds to the exchange
  double balanced_ms = 0;
};

/// Takes a sampled point for each of kStages.
Explanation differences(std::span<const Point> stages) {
  Explanation explanation;
  explanation.balanced_ms = stages.front().times.expert_ms;
  for (size_t stage = 1; stage < stages.size(); ++stage) {
    const size_t cause = &find_named(kCauses, kStages[stage].name) - kCauses.data();
    const Imbalance below = stages[stage - 1].imbalance.value();
    const Imbalance above = stages[stage].imbalance.value();
    explanation.ratio[cause] += above.max_over_mean - below.max_over_mean;
    explanation.ms[cause] += stages[stage].times.expert_ms - stages[stage - 1].times.expert_ms;
    explanation.exchange_ms[cause] += stages[stage].times.exchange_ms - stages[stage - 1].times.exchange_ms;
    if (above.max_over_mean == below.max_over_mean) continue;
    const double error_below = stage == 1 ? 0 : below.standard_error;  // balanced routing has no noise
    explanation.ratio_se[cause] = std::hypot(explanation.ratio_se[cause], above.standard_error, error_below);
  }
  return explanation;
}

std::string remedy(const Cause& cause, const Scenario& scenario) {
  if (!cause.dispatch.empty() && cause.dispatch != scenario.dispatch->name)
    return fmt::format("{}, as does dispatch = {}", cause.remedy, cause.dispatch);
  if (!cause.placement.empty() && cause.placement != scenario.main().placement->name)
    return fmt::format("{}, as does placement = {}", cause.remedy, cause.placement);
  return std::string(cause.remedy);
}

/// Which cause matters most and which key acts on it, in one sentence.
std::string verdict(const Explanation& explanation, const Scenario& scenario) {
  const auto& ratio = explanation.ratio;
  std::array<double, kCauses.size()> ms{};
  std::ranges::transform(explanation.ms, explanation.exchange_ms, ms.begin(), std::plus<>());
  const auto largest = [](const auto& values) {
    return static_cast<size_t>(std::ranges::max_element(values) - values.begin());
  };
  const size_t top = largest(ratio);
  if (ratio[top] <= 0) return "There is no imbalance to explain.";
  const Cause& cause = kCauses[top];
  std::string text =
      fmt::format("{} ({}) matters most: it adds {:.3f} to max/mean", cause.name, cause.meaning, ratio[top]);
  if (!std::isnan(ms[top])) text += fmt::format(" and {:.3g} ms to a step", ms[top]);
  text += fmt::format("; {}.", remedy(cause, scenario));
  if (const size_t costliest = largest(ms); ms[costliest] > 0 && costliest != top) {
    text += fmt::format(" In time, {} costs more, {:.3g} ms; {}.", kCauses[costliest].name, ms[costliest],
                        remedy(kCauses[costliest], scenario));
  }
  return text;
}

/// Samples the points, which get their results, and each of them again with one cause added at a time.
std::vector<Explanation> explain(std::vector<Point>& points, Inputs& inputs, const Execution& how) {
  if (points.size() * kStages.size() > kMaxPoints)
    refuse("explain takes at most {} points, and the sweep has {}", kMaxPoints / kStages.size(), points.size());
  std::vector<Point> all;
  for (const Point& point : points) {
    CauseStages stages = take_causes_away(point, inputs);
    for (const auto& stage : kStages) all.push_back(std::move(stages.*stage.value));
  }
  SweepPoints sweep = with_measurements(std::move(all), inputs);
  execute(sweep, inputs, how);
  std::vector<Explanation> explanations;
  for (size_t i = 0; i < points.size(); ++i) {
    const auto stages = std::span(sweep.points).subspan(i * kStages.size(), kStages.size());
    explanations.push_back(differences(stages));
    points[i] = stages.back();
  }
  return explanations;
}

}  // namespace

Answer explain_command(const Request& request, Inputs& inputs) {
  std::vector<Point> points = expand(request.sweep(), inputs);
  const auto explanations = explain(points, inputs, request.sampling());
  note_assumptions(points, inputs.notes());
  const auto verdict_of = [&](size_t row) { return verdict(explanations[row], points[row].spec.scenario); };

  Table ratios = point_table(listed(points), sampled_results());
  for (size_t cause = 0; cause < kCauses.size(); ++cause) {
    const std::string name(kCauses[cause].name);
    ratios.add(name, Type::kReal, [&](size_t row) { return explanations[row].ratio[cause]; });
    ratios.add(name + "_se", Type::kReal, [&](size_t row) { return explanations[row].ratio_se[cause]; });
    ratios.add(name + "_ms", Type::kReal, [&](size_t row) { return explanations[row].ms[cause]; });
    ratios.add(name + "_exchange_ms", Type::kReal,
               [&](size_t row) { return explanations[row].exchange_ms[cause]; });
  }
  ratios.add("balanced_ms", Type::kReal, [&](size_t row) { return explanations[row].balanced_ms; });
  ratios.add_text("verdict", verdict_of);
  Table times = ratios;
  Table exchanges = ratios;
  exchanges.show({"exchange_ms"});
  ratios.show({"max_over_mean"});
  times.show({"expert_ms", "balanced_ms"});
  for (const Cause& cause : kCauses) {
    ratios.show({cause.name});
    times.show({std::string(cause.name) + "_ms"});
    exchanges.show({std::string(cause.name) + "_exchange_ms"});
  }
  Answer answer(ratios, inputs);
  answer.display = {ratios, "\n"};
  if (std::ranges::any_of(points, [](const Point& point) { return is_known(point.times.expert_ms); }))
    answer.display.insert(answer.display.end(), {times, "\n"});
  if (std::ranges::any_of(points, [](const Point& point) { return point.times.exchange_ms > 0; }))
    answer.display.insert(answer.display.end(), {exchanges, "\n"});
  for (size_t row = 0; row < points.size(); ++row)
    answer.display.emplace_back((points.size() > 1 ? fmt::format("Row {}: ", row + 1) : "") + verdict_of(row) +
                                "\n");
  return answer;
}

}  // namespace moecarlo
