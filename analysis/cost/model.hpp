#pragma once

#include "analysis/cost/hardware.hpp"

namespace moecarlo {

struct WeightFormat {
  std::string_view name;
  double bits;  ///< per parameter, with the scales
  int roof;

  [[nodiscard]] double bytes() const { return bits / kBitsPerByte; }
};
inline constexpr std::array<WeightFormat, 4> kWeightFormats{
    {{"mxfp4", 4.25, kFp8Roof}, {"nvfp4", 4.5, kFp4Roof}, {"fp8", 8, kFp8Roof}, {"bf16", 16, kBf16Roof}}};

/// A multiply and an add.
inline constexpr double kFlopsPerWeight = 2;

/// What one routed expert takes.
struct Expert {
  double flops_per_visit = kUnknown;
  double weight_bytes = kUnknown;
  double visit_bytes = kUnknown;

  /// FLOPs per byte when a slot gets `tokens` visits.
  [[nodiscard]] double intensity(double tokens) const {
    return flops_per_visit * tokens / (weight_bytes + visit_bytes * tokens);
  }
  [[nodiscard]] double weight_only_intensity(double tokens) const {
    return flops_per_visit * tokens / weight_bytes;
  }
  /// The visits per slot that reach an intensity; unknown if none do.
  [[nodiscard]] double tokens_at(double intensity) const {
    const double surplus = flops_per_visit - intensity * visit_bytes;
    return surplus > 0 ? intensity * weight_bytes / surplus : kUnknown;
  }
};

/// What a model's time and memory depend on, besides the shape of its routing, which the Scenario has.
struct Model {
  std::optional<double> hidden;
  std::optional<double> expert_width;
  std::optional<WeightFormat> weight_format;
  std::optional<double> kv_bytes_per_token;
  std::optional<double> visit_bytes;

  [[nodiscard]] Expert expert() const {
    constexpr double kMatrices = 3;  // gate, up and down
    const double parameters = kMatrices * or_unknown(hidden) * or_unknown(expert_width);
    return {kFlopsPerWeight * parameters, parameters * (weight_format ? weight_format->bytes() : kUnknown),
            or_unknown(visit_bytes)};
  }
};

/// A visit's activations arrive in FP8 and leave in BF16.
inline double usual_visit_bytes(double hidden) { return (1 + 2) * hidden; }

}  // namespace moecarlo
