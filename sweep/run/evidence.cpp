#include "sweep/run/evidence.hpp"

namespace moecarlo {
namespace {

void beyond(Notes& notes, std::string_view what) {
  notes.warn("beyond_evidence", fmt::format("beyond the evidence: {}", what));
}

void note_backbone(const Spec& spec, const Backbone& backbone, Notes& notes) {
  constexpr double kLongestTestedContext = 8192;
  const Serving& serving = spec.serving;
  const auto any_block = [&](const auto& holds) { return std::ranges::any_of(backbone.attention, holds); };
  if (any_block([](const AttentionBlock& block) { return block.kind == AttentionBlock::Kind::kLinear; }))
    beyond(notes, "no measured step has linear attention");
  if (serving.phase == Phase::kPrefill &&
      any_block([](const AttentionBlock& block) { return block.selected + block.ratio > 0; }))
    beyond(notes, "no measured prefill has sparse or compressed attention");
  if (serving.attended_context > kLongestTestedContext)
    beyond(notes, "only six measured steps have a context above 8,192, and they come out up to 29% too slow");
  if (serving.phase == Phase::kDecode && serving.tokens_per_request > 1 && !spec.scenario.has_drafter())
    notes.assume("free_drafts", "drafting takes no time, since no drafter is priced");
}

}  // namespace

void note_kernel_model(const Spec& spec, Notes& notes) {
  if (!spec.hardware.is_measured)
    beyond(
        notes,
        "the kernels were measured on NVIDIA GPUs (vendor), and steps on AMD's MI355X come out about a third too "
        "short");
  if (spec.model.weight_format && spec.model.weight_format->name == kInt4.name)
    beyond(notes, "no measured kernel has int4 weights");
  if (spec.scenario.passes > 1) notes.assume("perfect_overlap", "the two half batches overlap perfectly");
  if (!std::holds_alternative<KernelRest>(spec.serving.rest) || !spec.model.backbone) return;
  if (!spec.serving.attended_context) {
    return notes.warn("no_step_time",
                      "there is no step time, because attention's depends on the context; give --context");
  }
  notes.assume(
      "kernel_model",
      "attention is data-parallel, and kernels are as fast as the measured ones; about eight in ten measured steps "
      "lie between step_ms_low and step_ms_high, fewer before Blackwell, and moecarlo calibrate fits your own");
  note_backbone(spec, *spec.model.backbone, notes);
}

}  // namespace moecarlo
