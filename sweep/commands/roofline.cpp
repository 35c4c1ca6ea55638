#include "sweep/commands/commands.hpp"
#include "sweep/commands/point_tables.hpp"
#include "sweep/resolve/baselines.hpp"
#include "sweep/resolve/resolve.hpp"
#include "sweep/run/assumptions.hpp"
#include "sweep/run/costs.hpp"
#include "sweep/run/listing.hpp"

namespace moecarlo {

Answer roofline_command(const Request& request, Inputs& inputs) {
  Notes& notes = inputs.notes();
  SweepPoints sweep = with_measurements(expand(request.sweep(), inputs), inputs);
  price_at_mean_load(sweep, notes);
  note_assumptions(sweep.points, notes);
  notes.assume("mean_load", "every GPU has the mean load; moecarlo run samples the imbalance");
  if (std::ranges::any_of(sweep.points, [](const Point& point) { return !is_known(point.cost.moved_slots); }))
    notes.warn("moves_unpriced",
               "a rebalance is charged its stall alone; moecarlo run prices the weights that it moves");
  Table table = point_table(listed(sweep.points), roofline_results());
  table.show({"tokens_per_slot", "intensity", "ridge", "estimated_max_over_mean", "expert_ms"});
  table.show_unless_all(0, {"exchange_ms", "rebalance_ms_per_step"});
  table.show({"attention_ms", "dense_ms", "head_ms", "step_ms", "step_ms_low", "step_ms_high", "user_tokens_per_s",
              "gpu_tokens_per_s", "expert_weight_gb", "dense_weight_gb", "fits"});
  return {std::move(table), inputs};
}

}  // namespace moecarlo
