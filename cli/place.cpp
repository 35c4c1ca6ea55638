#include "cli/command.hpp"
#include "io/text/files.hpp"
#include "io/text/words.hpp"
#include "sim/engine/engine.hpp"
#include "sweep/resolve/resolve.hpp"
#include "sweep/resolve/spec.hpp"
#include "sweep/run/assumptions.hpp"
#include "sweep/run/threads.hpp"

namespace moecarlo {
namespace {

Point the_point(Session& session) {
  Sweep sweep = make_sweep(session.arguments.file(), session.arguments.keys);
  Settings& settings = sweep.front().settings;
  if (sweep.size() > 1 || settings.count() > 1) refuse("place writes one placement, so no key may be a list");
  const std::string engine = settings.has("engine") ? interned(settings.values("engine").front()) : "";
  if (!is_one_of(engine, names_of(placement_formats()))) {
    refuse("place needs --engine sglang, trtllm or ascend{}",
           engine.empty() ? "" : fmt::format("; {} loads no placement file", engine));
  }
  if (session.arguments.output.empty()) refuse("place needs -o FILE");
  if (!settings.has("placement") && !settings.has("placement_file")) settings.set("placement", {intern("refined")});
  Point point = expand(sweep, session.inputs).front();
  if (point.row["interval"] > 0)
    refuse("interval = {} makes many plans, and place writes one; it must be 0", point.row["interval"]);
  if (find_named(routing_models(), point.row.text("routing")).is_forced()) {
    refuse("routing = {} has no popularity to place by; give traffic, or another routing",
           point.row.text("routing"));
  }
  return point;
}

fs::path target_of(Session& session) {
  auto inputs = session.inputs.paths();
  inputs.emplace_back(session.arguments.file());
  fs::path target = writable_target(session.arguments.output, inputs);
  try {
    if (!session.arguments.force && fs::exists(target) && !fs::is_empty(target)) read_placement(target);
  } catch (const InputError&) {
    refuse("{} exists and is not a placement; name another output, or give --force to replace it",
           quote(target.string()));
  }
  return target;
}

ModelPlacement plan_for(const Row& row, const PlacementFormat& format, Session& session) {
  const Scenario scenario = make_scenario(row, session.inputs);
  const Stage& main = scenario.stages.front();
  ModelPlacement placement{
      LayerNumbers(row.whole("layers"), row.text("dense_layers")), main.cluster, main.router.experts, {}};
  with_threads(session.arguments.threads, [&] { placement.rows = Engine(scenario).first_placements(); });
  // An engine that balances a multi-token-prediction layer too wants a row for it.
  if (!format.has_drafter_rows || !row.flag("drafter") || row["drafter_experts"] != row["experts"])
    placement.rows.resize(main.layers());
  return placement;
}

}  // namespace

int place_command(Session& session) {
  const Point point = the_point(session);
  const fs::path target = target_of(session);
  const PlacementFormat& format = find_named(placement_formats(), point.row.text("engine"));
  const ModelPlacement placement = plan_for(point.row, format, session);
  const std::string contents = format.write(placement);

  Point linear = point;
  linear.row.set_text("placement", "linear");
  resolve_sampling(linear, session.inputs, false);
  Study study({point, linear}, session.inputs);
  Execution how = session.execution();
  how.output.clear();
  execute(study, session.inputs, std::move(how));
  write_whole_file(target, contents);

  const Row& placed = study.points[0].row;
  const Row& before = study.points[1].row;
  const std::string flags =
      format.usage(placement, fs::absolute(session.arguments.output).lexically_normal().string());
  const double gain = 1 - placed["expert_ms"] / before["expert_ms"];
  const bool for_people = session.arguments.format == Format::kTable;
  note_assumptions(std::span(study.points).first(1), session.notes);
  if (!point.row.has("model") && point.row.text("dense_layers") == "none" && format.counts_dense_layers) {
    session.notes.warn(
        "the model is taken to have no dense layers; if it has, give model or dense_layers, or the engine will "
        "refuse the file");
  }
  Sheet sheet = point_sheet(std::span(study.points).first(for_people ? 2 : 1), sampled_results());
  sheet.add_constant("linear_max_over_mean", Type::kReal, before["max_over_mean"]);
  sheet.add_constant("linear_expert_ms", Type::kReal, before["expert_ms"]);
  sheet.add_constant("expert_time_saved", Type::kReal, gain);
  sheet.add_constant("engine_flags", Type::kText, intern(flags));
  sheet.show({"slots", "planned_max_over_mean", "max_over_mean", "max_over_mean_se", "expert_ms", "step_ms"});
  session.show(sheet);
  if (!for_people) return 0;
  emit(fmt::format("\nPredicted gain over linear: max/mean {:.3f} for {:.3f}", placed["max_over_mean"],
                   before["max_over_mean"]));
  if (!std::isnan(gain))
    emit(fmt::format(", and {:.1f}% {} expert time", 100 * std::abs(gain), gain < 0 ? "more" : "less"));
  emit(fmt::format(".\nWrote {}. Load it in {} with:\n{}\n", printable(session.arguments.output), format.name,
                   flags));
  return 0;
}

}  // namespace moecarlo
