#include "io/text/files.hpp"
#include "io/text/words.hpp"
#include "sim/engine/engine.hpp"
#include "sweep/commands/commands.hpp"
#include "sweep/commands/point_tables.hpp"
#include "sweep/resolve/baselines.hpp"
#include "sweep/resolve/placing.hpp"
#include "sweep/resolve/spec.hpp"
#include "sweep/run/assumptions.hpp"
#include "sweep/run/listing.hpp"
#include "sweep/run/threads.hpp"

namespace moecarlo {
namespace {

fs::path placement_target(const Request& request, const Inputs& inputs) {
  auto others = inputs.paths();
  others.emplace_back(request.file());
  fs::path target = writable_target(request.output, others);
  if (!request.force && fs::exists(target) && !fs::is_empty(target) && !is_bare_placement(target)) {
    refuse("{} exists and is not a placement alone; name another output, or give --force to replace it",
           quote(target.string()));
  }
  return target;
}

ModelPlacement make_placement(const Placing& placing, int threads, Inputs& inputs) {
  const Scenario scenario = loaded_scenario(placing.point, inputs);
  const Stage& main = scenario.main();
  ModelPlacement placement{placing.layers, main.cluster, main.router.experts, {}};
  with_threads(threads, [&](int /*started*/) { placement.rows = Engine(scenario).first_placements(); });
  // An engine that balances a multi-token-prediction layer too wants a row for it.
  if (!placing.format->has_drafter_rows || scenario.stages.back().router.experts != main.router.experts)
    placement.rows.resize(main.layers());
  return placement;
}

}  // namespace

Answer place_command(const Request& request, Inputs& inputs) {
  const Placing placing = resolve_placing(request.sweep(), inputs);
  if (request.output.empty()) refuse("place needs -o FILE");
  const fs::path target = placement_target(request, inputs);
  const PlacementFormat& format = *placing.format;
  const ModelPlacement placement = make_placement(placing, request.threads, inputs);
  const std::string contents = format.write(placement);
  SweepPoints sweep = with_measurements({placing.point, placing.linear}, inputs);
  execute(sweep, inputs, request.sampling());
  write_whole_file(target, contents);

  const Point& placed = sweep.points.front();
  const Point& linear = sweep.points.back();
  const std::string flags = format.usage(placement, fs::absolute(request.output).lexically_normal().string());
  const double saved = 1 - placed.times.expert_ms / linear.times.expert_ms;
  note_assumptions({&placed, 1}, inputs.notes());
  Answer answer(point_table({listed(placed)}, sampled_results()), inputs);
  answer.table.add_constant("linear_max_over_mean", Type::kReal, linear.imbalance.value().max_over_mean);
  answer.table.add_constant("linear_expert_ms", Type::kReal, linear.times.expert_ms);
  answer.table.add_constant("expert_time_saved", Type::kReal, saved);
  answer.table.add_constant("linear_exchange_ms", Type::kReal, linear.times.exchange_ms);
  answer.table.add_constant("linear_step_ms", Type::kReal, linear.cost.step_ms);
  answer.table.add_constant("engine_flags", Type::kText, intern(flags));

  Table both = point_table(listed(sweep.points), sampled_results());
  both.show({"slots", "planned_max_over_mean", "max_over_mean", "max_over_mean_se", "expert_ms"});
  both.show_unless_all(0, {"exchange_ms"});
  both.show({"step_ms", "step_ms_low", "step_ms_high"});
  std::string text = fmt::format("\nPredicted gain over linear: max/mean {:.3f} for {:.3f}",
                                 placed.imbalance.value().max_over_mean, linear.imbalance.value().max_over_mean);
  if (is_known(saved))
    text += fmt::format(", and {:.1f}% {} expert time", 100 * std::abs(saved), saved < 0 ? "more" : "less");
  if (linear.times.exchange_ms > 0)
    text += fmt::format("; the exchange takes {:.3g} ms for {:.3g}", placed.times.exchange_ms,
                        linear.times.exchange_ms);
  text += fmt::format(".\nWrote {}. Load it in {} with:\n{}\n", printable(request.output), format.name, flags);
  answer.display = {both, text};
  return answer;
}

}  // namespace moecarlo
