#include "analysis/cost/kernel_step.hpp"

namespace moecarlo {
namespace {

class BackboneSum {
 public:
  BackboneSum(const Spec& spec, const Backbone& backbone, double context)
      : spec_(&spec), backbone_(&backbone), kernels_(kernels_of(spec)), context_(context) {}

  void add_main_model() {
    // In prefill the later layers may see only the end of each request. They stand for that share of the attention.
    const Stage& main = spec_->scenario.main();
    const Batch& first = main.batches.front();
    const auto full = static_cast<double>(std::ranges::count(main.batches, first.tokens, &Batch::tokens));
    for (const auto& [batch, layers] :
         {std::pair(first, full), std::pair(main.batches.back(), main.layers() - full)}) {
      if (batch.tokens == 0) continue;
      for (const AttentionBlock& block : backbone_->attention)
        add_attention(block.layers * layers / main.layers(), block, batch);
      add_mlps(layers, moe_projections(spec_->model, *backbone_, main.choices().experts), batch);
    }
    add_mlps(backbone_->dense_mlps, mlp_projections(spec_->model, *backbone_, backbone_->dense_width), first);
    const Batch& whole = spec_->scenario.batch();
    times.head_ms +=
        kernels_.head(*backbone_, spec_->serving.phase == Phase::kPrefill ? whole.requests : whole.tokens);
  }

  void add_drafter() {
    const Stage& drafter = spec_->scenario.stages.back();
    const Batch& batch = drafter.batches.front();
    const Batch& whole = spec_->scenario.batch();
    const auto moe = moe_projections(spec_->model, *backbone_, drafter.choices().experts);
    if (!drafts_in_passes(*spec_)) {
      for (const AttentionBlock& block : backbone_->drafter_attention) add_attention(block.layers, block, batch);
      add_mlps(drafter.layers(), moe, batch);
      times.head_ms += kernels_.head(*backbone_, whole.tokens - whole.requests);
      return;
    }
    const Batch one_each{batch.requests, batch.requests};
    for (const auto& [seen, passes] : {std::pair(batch, 1.0), std::pair(one_each, later_draft_passes(*spec_))}) {
      add_attention(passes, backbone_->attention.front(), seen);
      add_mlps(passes, moe, seen);
      // It joins the last hidden state to the next token's embedding.
      times.dense_ms += passes * spec_->scenario.passes *
                        kernels_.gemm({2 * backbone_->width, backbone_->width}, kBf16, seen.tokens);
      times.head_ms += passes * kernels_.head(*backbone_, whole.requests);
    }
  }

  BackboneTimes times{0, 0, 0};

 private:
  void add_attention(double layers, const AttentionBlock& block, const Batch& batch) {
    const Pass pass{static_cast<double>(batch.requests), static_cast<double>(batch.tokens), context_,
                    spec_->serving.phase};
    const double count = layers * spec_->scenario.passes;
    times.attention_ms += count * kernels_.attention(*backbone_, block, pass);
    times.dense_ms +=
        count * (kernels_.small(*backbone_, pass.tokens) + kernels_.hyper_connections(*backbone_, pass.tokens));
  }

  void add_mlps(double layers, const std::vector<Projection>& matrices, const Batch& batch) {
    times.dense_ms +=
        layers * spec_->scenario.passes *
        (kernels_.gemms(*backbone_, matrices, batch.tokens) + kernels_.small(*backbone_, batch.tokens));
  }

  const Spec* spec_;
  const Backbone* backbone_;
  Kernels kernels_;
  double context_;
};

BackboneTimes usual_gpu_times(const Spec& spec) {
  if (!spec.model.backbone || !spec.serving.attended_context) return {};
  BackboneSum sum(spec, *spec.model.backbone, *spec.serving.attended_context);
  sum.add_main_model();
  if (spec.scenario.has_drafter()) sum.add_drafter();
  return sum.times;
}

/// As if every GPU had this one's batch.
Spec with_batch_of(Spec spec, int gpu) {
  spec.scenario.whole_batch = spec.scenario.whole_demand().batch_of(gpu);
  for (Stage& stage : spec.scenario.stages) {
    for (int layer = 0; layer < stage.layers(); ++layer)
      stage.batches[layer] = spec.scenario.demand(stage, layer).batch_of(gpu);
  }
  return spec;
}

}  // namespace

BackboneTimes backbone_times(const Spec& spec) {
  if (!spec.has_unequal_gpus()) return usual_gpu_times(spec);
  std::map<int, BackboneTimes> by_requests;
  BackboneTimes slowest;
  for (int gpu = 0; gpu < spec.scenario.gpus(); ++gpu) {
    const int requests = spec.scenario.whole_demand().batch_of(gpu).requests;
    if (requests == 0) continue;
    if (!by_requests.contains(requests)) by_requests[requests] = usual_gpu_times(with_batch_of(spec, gpu));
    const BackboneTimes& own = by_requests[requests];
    const double speed = spec.serving.gpu_speeds.empty() ? 1 : spec.serving.gpu_speeds[gpu];
    if (!(own.total_ms() / speed <= slowest.total_ms()))
      slowest = {own.attention_ms / speed, own.dense_ms / speed, own.head_ms / speed};
  }
  return slowest;
}

bool drafts_in_passes(const Spec& spec) {
  const auto& backbone = spec.model.backbone;
  return spec.scenario.has_drafter() && backbone && backbone->drafter_attention.empty();
}

double later_draft_passes(const Spec& spec) { return std::max(0.0, spec.serving.tokens_per_request - 2); }

}  // namespace moecarlo
