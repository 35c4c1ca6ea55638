#include "sweep/commands/analyze.hpp"
#include "cli/command.hpp"
#include "io/text/words.hpp"
#include "sweep/run/assumptions.hpp"
#include "sweep/run/results.hpp"

namespace moecarlo {
namespace {

/// The table lists a point's layers by what their imbalance costs, and CSV and JSON in the model's order.
void show_layers(Session& session, std::span<const Point> points, std::vector<std::vector<LayerResult>>& layers) {
  std::vector<std::pair<const Point*, const LayerResult*>> rows;
  for (size_t i = 0; i < points.size(); ++i) {
    if (session.arguments.format == Format::kTable) {
      std::ranges::stable_sort(layers[i], std::greater<>(), [](const LayerResult& layer) {
        return std::pair(std::fmax(0.0, layer.times.imbalance_ms), std::fmax(0.0, layer.imbalance.max_over_mean));
      });
    }
    for (const LayerResult& layer : layers[i]) rows.emplace_back(&points[i], &layer);
  }
  Sheet sheet = key_sheet(rows.size(), [&](size_t row) -> const Point& { return *rows[row].first; });
  sheet.add("point", Type::kInteger,
            [&](size_t row) { return static_cast<double>(rows[row].first - points.data()); });
  sheet.add("stage", Type::kText,
            [&](size_t row) { return intern(rows[row].second->stage == 0 ? "main" : "drafter"); });
  sheet.add("layer", Type::kInteger, [&](size_t row) { return rows[row].second->layer; });
  std::pair<size_t, Row> latest(rows.size(), {});
  const auto results_at = [&](size_t row) -> const Row& {
    if (latest.first != row) {
      latest = {row, rows[row].first->row};
      fill_imbalance(latest.second, rows[row].second->imbalance);
      fill_times(latest.second, rows[row].second->times);
    }
    return latest.second;
  };
  for (size_t i = Field("steps_sampled").index; i <= Field("moved_gb").index; ++i) {
    const Field field = Field::at(i);
    sheet.add(std::string(field->name), field->type, [&, field](size_t row) { return results_at(row)[field]; });
  }
  sheet.show_unless_all(intern("main"), {"stage"});
  sheet.show({"layer", "max_over_mean", "max_over_mean_se", "planned_max_over_mean", "expert_ms", "imbalance_ms"});
  note_assumptions(points, session.notes);
  session.show(sheet);
}

}  // namespace

int analyze_command(Session& session) {
  const Arguments& arguments = session.arguments;
  std::vector<std::vector<LayerResult>> layers;
  Execution how = session.execution();
  if (arguments.by_layer) how.by_layer = &layers;
  const Study study = reprice(arguments.file(), arguments.keys, session.inputs, std::move(how));
  if (arguments.by_layer) {
    show_layers(session, study.points, layers);
  } else {
    session.show(summary_sheet(study.points, session.notes));
  }
  if (!arguments.output.empty()) session.notes.note("wrote " + printable(arguments.output));
  return 0;
}

}  // namespace moecarlo
