#include "cli/command.hpp"
#include "sweep/run/assumptions.hpp"

namespace moecarlo {

int roofline_command(Session& session) {
  Study study(session.points(), session.inputs);
  study.price_at_mean_load(session.notes);
  note_assumptions(study.points, session.notes);
  session.notes.assume("every GPU has the mean load; moecarlo run samples the imbalance");
  const std::vector<Field> results{"slots",
                                   "slots_per_gpu",
                                   "tokens_per_slot",
                                   "intensity",
                                   "roof_tflops",
                                   "ridge",
                                   "ridge_tokens",
                                   "ridge_requests_per_gpu",
                                   "weight_only_intensity",
                                   "experts_touched",
                                   "estimated_max_over_mean",
                                   "expert_ms",
                                   "exchange_ms",
                                   "moe_ms",
                                   "step_ms",
                                   "user_tokens_per_s",
                                   "gpu_tokens_per_s",
                                   "expert_weight_gb",
                                   "drafter_weight_gb",
                                   "kv_gb",
                                   "fits",
                                   "max_requests_per_gpu"};
  Sheet sheet = point_sheet(study.points, results);
  sheet.show({"tokens_per_slot", "intensity", "ridge", "estimated_max_over_mean", "expert_ms"});
  sheet.show_unless_all(0, {"exchange_ms"});
  sheet.show({"step_ms", "user_tokens_per_s", "gpu_tokens_per_s", "expert_weight_gb", "fits"});
  session.show(sheet);
  return 0;
}

}  // namespace moecarlo
