#pragma once

#include "analysis/cost/kernel_constants.hpp"
#include "analysis/cost/layer.hpp"

// The times of single kernels, in milliseconds.
namespace moecarlo {

/// What one GPU's pass through a layer works on.
struct Pass {
  double requests = 0;
  double tokens = 0;
  double context = 0;
  Phase phase = Phase::kDecode;
};

class Kernels {
 public:
  /// Keeps references to the hardware and the constants.
  Kernels(const Hardware& hardware, const KernelConstants& constants, ServingFactors factors)
      : hardware_(&hardware), constants_(&constants), factors_(factors) {}

  [[nodiscard]] double gemm(const Projection& matrix, const WeightFormat& format, double tokens) const;
  [[nodiscard]] double gemms(const Backbone& backbone, const std::vector<Projection>& matrices,
                             double tokens) const;
  /// One layer's, with its projections.
  [[nodiscard]] double attention(const Backbone& backbone, const AttentionBlock& block, const Pass& pass) const;
  /// The norms, top-k and activation that go with an attention block or an MLP.
  [[nodiscard]] double small(const Backbone& backbone, double tokens) const;
  [[nodiscard]] double hyper_connections(const Backbone& backbone, double tokens) const;
  [[nodiscard]] double head(const Backbone& backbone, double tokens) const;

  [[nodiscard]] LayerPrice experts(const Model& model) const;
  /// With their exchange, in one kernel.
  [[nodiscard]] LayerPrice fused_experts(const Model& model) const;

 private:
  [[nodiscard]] double floor(double microseconds) const { return factors_.floor * microseconds / kUsPerMs; }
  [[nodiscard]] double moving(double bytes, double efficiency = 1) const;
  [[nodiscard]] double computing(double flops, double peak_tflops, double efficiency) const;
  [[nodiscard]] double gemm_efficiency(int roof) const;
  [[nodiscard]] double core(const Backbone& backbone, const AttentionBlock& block, const Pass& pass) const;
  [[nodiscard]] double index(const Backbone& backbone, const AttentionBlock& block, const Pass& pass) const;
  [[nodiscard]] double state(const AttentionBlock& block, const Pass& pass) const;

  const Hardware* hardware_;
  const KernelConstants* constants_;
  ServingFactors factors_;
};

}  // namespace moecarlo
