#include "sweep/commands/explain.hpp"

#include "cli/command.hpp"
#include "sweep/run/assumptions.hpp"

namespace moecarlo {

int explain_command(Session& session) {
  std::vector<Point> points = session.points();
  const auto explanations = explain(points, session.inputs, session.execution());
  note_assumptions(points, session.notes);

  Sheet ratios = point_sheet(points, sampled_results());
  for (size_t cause = 0; cause < kCauses.size(); ++cause) {
    const std::string name(kCauses[cause].name);
    ratios.add(name, Type::kReal, [&, cause](size_t row) { return explanations[row].ratio[cause]; });
    ratios.add(name + "_se", Type::kReal, [&, cause](size_t row) { return explanations[row].ratio_se[cause]; });
    ratios.add(name + "_ms", Type::kReal, [&, cause](size_t row) { return explanations[row].ms[cause]; });
  }
  ratios.add("balanced_ms", Type::kReal, [&](size_t row) { return explanations[row].balanced_ms; });
  ratios.add("verdict", Type::kText,
             [&](size_t row) { return intern(explanations[row].verdict(points[row].row)); });
  Sheet times = ratios;
  ratios.show({"max_over_mean"});
  times.show({"expert_ms", "balanced_ms"});
  for (const Cause& cause : kCauses) {
    ratios.show({cause.name});
    times.show({std::string(cause.name) + "_ms"});
  }
  session.show(ratios);
  if (session.arguments.format != Format::kTable) return 0;
  if (std::ranges::any_of(points, [](const Point& point) { return point.row.has("expert_ms"); })) {
    emit("\n");
    session.show(times);
  }
  emit("\n");
  for (size_t row = 0; row < points.size(); ++row) {
    emit((points.size() > 1 ? fmt::format("Row {}: ", row + 1) : "") + explanations[row].verdict(points[row].row) +
         "\n");
  }
  return 0;
}

}  // namespace moecarlo
