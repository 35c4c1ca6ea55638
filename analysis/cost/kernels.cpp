#include "analysis/cost/kernels.hpp"

#include "analysis/cost/backbone.hpp"

// A kernel takes a fixed floor, and then the hypotenuse of its memory time and its arithmetic time: near the ridge
// real kernels hide neither fully behind the other.
namespace moecarlo {
namespace {

constexpr double kActivationBytes = 2;  // BF16
constexpr double kReadAndWrite = 2;

/// A causal prompt's mean token sees half of it.
double attended_context(const Pass& pass) {
  return pass.phase == Phase::kPrefill ? pass.context / 2 : pass.context;
}

}  // namespace

double Kernels::moving(double bytes, double efficiency) const {
  return factors_.work * bytes / (hardware_->hbm_tb_per_s * kTeraPerMs * efficiency);
}

double Kernels::computing(double flops, double peak_tflops, double efficiency) const {
  return factors_.work * flops / (peak_tflops * kTeraPerMs * efficiency);
}

double Kernels::gemm_efficiency(int roof) const {
  roof = hardware_->nearest_roof(roof);
  if (roof == kFp4Roof && is_known(constants_->gemm_nvfp4)) return constants_->gemm_nvfp4;
  return roof == kBf16Roof ? constants_->gemm_bf16 : constants_->gemm_fp8;
}

double Kernels::gemm(const Projection& matrix, const WeightFormat& format, double tokens) const {
  const KernelConstants& c = *constants_;
  const double weights = matrix.in * matrix.out;
  const double bytes = weights * format.bytes() + kActivationBytes * tokens * (matrix.in + matrix.out);
  const double flops = kFlopsPerWeight * tokens * weights;
  // Activations are quantised for a product in FP8 or FP4.
  return floor(c.gemm_floor + (format.roof == kBf16Roof ? 0 : c.quantise_floor)) +
         std::hypot(moving(bytes, c.gemm_mem),
                    computing(flops, hardware_->reachable_tflops(format.roof), gemm_efficiency(format.roof)));
}

double Kernels::gemms(const Backbone& backbone, const std::vector<Projection>& matrices, double tokens) const {
  double ms = 0;
  for (const Projection& matrix : matrices) ms += gemm(matrix, backbone.format_of(matrix), tokens);
  return ms;
}

double Kernels::core(const Backbone& backbone, const AttentionBlock& block, const Pass& pass) const {
  const KernelConstants& c = *constants_;
  const double keys = block.keys(attended_context(pass));
  const double scores = pass.tokens * block.heads * keys;
  if (pass.phase == Phase::kPrefill) {
    return floor(c.attn_floor) + computing(kFlopsPerWeight * scores * block.prefill_widths(),
                                           hardware_->reachable_tflops(kBf16Roof), c.attn_compute);
  }
  const double widths = block.core_key_width() + block.core_value_width();
  // A request's tokens share one read of its cache, unless each selects keys of its own.
  const double reads = block.selected > 0 ? pass.tokens : pass.requests;
  const double bytes = reads * keys * block.entry_values() * backbone.cache.bytes +
                       kActivationBytes * pass.tokens * block.heads * widths;
  const bool in_fp8 = backbone.cache.bytes < kActivationBytes && hardware_->fp8_attention &&
                      block.kind != AttentionBlock::Kind::kCompressed;
  const double peak = hardware_->reachable_tflops(in_fp8 ? kFp8Roof : kBf16Roof);
  return floor(c.attn_floor) +
         std::hypot(moving(bytes, c.attn_mem), computing(kFlopsPerWeight * scores * widths, peak, c.attn_compute));
}

double Kernels::index(const Backbone& backbone, const AttentionBlock& block, const Pass& pass) const {
  const double scanned = block.scanned(attended_context(pass));
  const double flops = kFlopsPerWeight * kIndexWidth * pass.tokens * scanned * block.index_heads;
  return std::hypot(
      moving(backbone.cache.index_key_bytes * pass.requests * scanned, constants_->index_mem),
      computing(flops, hardware_->reachable_tflops(backbone.cache.index_roof), constants_->attn_compute));
}

double Kernels::state(const AttentionBlock& block, const Pass& pass) const {
  const double memory =
      moving(kReadAndWrite * kStateValueBytes * pass.requests * block.state_values(), constants_->state_mem);
  // Each token of a prompt is compared with the state, updates it, and reads it. No measurement tests this term.
  constexpr double kProducts = 3;
  const double flops =
      pass.phase == Phase::kPrefill ? kProducts * kFlopsPerWeight * pass.tokens * block.state_values() : 0;
  return floor(constants_->state_floor) +
         std::hypot(memory, computing(flops, hardware_->reachable_tflops(kBf16Roof), constants_->attn_compute));
}

double Kernels::attention(const Backbone& backbone, const AttentionBlock& block, const Pass& pass) const {
  const KernelConstants& c = *constants_;
  const double projections = gemms(backbone, block.projections(backbone.width), pass.tokens);
  if (block.kind == AttentionBlock::Kind::kLinear) return projections + state(block, pass) + floor(c.glue_plain);
  // Glue is what lies between the kernels: rotary embeddings, writing the cache, and an index's top-k.
  const bool indexes = block.index_heads > 0;
  const double glue = floor(indexes ? c.glue_sparse : c.glue_plain) +
                      moving(kActivationBytes * pass.tokens * block.heads * block.core_key_width() * c.glue_passes);
  return projections + core(backbone, block, pass) + (indexes ? index(backbone, block, pass) : 0) + glue;
}

double Kernels::small(const Backbone& backbone, double tokens) const {
  constexpr double kKernels = 2;
  return kKernels * (floor(constants_->gemm_floor) +
                     moving(kReadAndWrite * kActivationBytes * tokens * backbone.width, constants_->gemm_mem));
}

double Kernels::hyper_connections(const Backbone& backbone, double tokens) const {
  if (backbone.hyper_connections <= 1) return 0;
  return floor(constants_->hyper_floor) +
         moving(kActivationBytes * tokens * backbone.hyper_connections * backbone.width * constants_->hyper_passes);
}

double Kernels::head(const Backbone& backbone, double tokens) const {
  constexpr double kLogitBytes = 4;  // sampling works in FP32
  return gemm({backbone.width, backbone.vocabulary}, kBf16, tokens) +
         moving(kReadAndWrite * kLogitBytes * tokens * backbone.vocabulary, constants_->gemm_mem);
}

LayerPrice Kernels::experts(const Model& model) const {
  const Expert expert = model.expert();
  const int roof = model.weight_format.value_or(kBf16).roof;
  return {
      .ms_per_row = computing(expert.flops_per_visit, or_unknown(hardware_->peak_tflops), gemm_efficiency(roof)),
      .ms_per_active_slot = moving(expert.weight_bytes, constants_->moe_mem),
      .ms_per_visit = 0,
      .serial_ms_per_visit = moving(kActivationBytes * or_unknown(model.hidden) * constants_->moe_passes),
      .latency_ms = floor(constants_->moe_floor),
      .blend = Blend::kHypotenuse};
}

LayerPrice Kernels::fused_experts(const Model& model) const {
  const Expert expert = model.expert();
  return {.ms_per_row =
              computing(expert.flops_per_visit, or_unknown(hardware_->peak_tflops), constants_->fused_compute),
          .ms_per_active_slot = moving(expert.weight_bytes, constants_->fused_mem),
          .ms_per_visit = 0,
          .latency_ms = floor(constants_->fused_floor),
          .blend = Blend::kHypotenuse};
}

}  // namespace moecarlo
