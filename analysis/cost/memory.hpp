#pragma once

#include "analysis/cost/shapes.hpp"

namespace moecarlo {

struct MemoryOptions {
  std::optional<double> reserved_gb;
};

/// Under the roofline the reserve also stands for the weights outside routed experts.
inline double usual_reserved_gb(double hbm_gb, bool counts_dense_weights) {
  constexpr double kRuntimePercent = 10;
  constexpr double kWithWeightsPercent = 15;
  return hbm_gb * (counts_dense_weights ? kRuntimePercent : kWithWeightsPercent) / 100;
}

/// The fullest GPU's memory, in units of 1e9 bytes.
struct Memory {
  double capacity_gb = kUnknown;
  double reserved_gb = kUnknown;
  double expert_weight_gb = kUnknown;
  double drafter_weight_gb = 0;
  double kv_gb_per_request = 0;  ///< 0 if the cache is left out
  double requests = 0;
  // Only for a model with a backbone.
  std::optional<double> dense_weight_gb = {};
  std::optional<double> state_gb_per_request = {};

  /// A `context` of 0 leaves the KV cache out.
  static Memory of(const Shapes& shapes, const Hardware& hardware, double requests, double context,
                   const MemoryOptions& options) {
    Memory memory{or_unknown(hardware.hbm_gb),
                  or_unknown(options.reserved_gb),
                  shapes.expert_bytes(0) / kBytesPerGb,
                  shapes.stages.size() > 1 ? shapes.expert_bytes(1) / kBytesPerGb : 0,
                  context > 0 ? context * shapes.kv_bytes_per_token / kBytesPerGb : 0,
                  requests};
    if (!shapes.backbone) return memory;
    memory.dense_weight_gb = shapes.dense_size().bytes / kBytesPerGb;
    memory.state_gb_per_request = shapes.state_bytes(context) / kBytesPerGb;
    return memory;
  }

  [[nodiscard]] double kv_gb() const { return kv_gb_per_request * requests; }
  [[nodiscard]] double state_gb() const { return or_unknown(state_gb_per_request) * requests; }
  [[nodiscard]] double gb_per_request() const { return kv_gb_per_request + state_gb_per_request.value_or(0); }
  /// What is left for the requests.
  [[nodiscard]] double free_gb() const {
    return capacity_gb - reserved_gb - expert_weight_gb - drafter_weight_gb - dense_weight_gb.value_or(0);
  }
  /// With an unknown cache, the least that is needed.
  [[nodiscard]] double needed_gb() const {
    return capacity_gb - free_gb() + std::fmax(0.0, gb_per_request() * requests);
  }

  /// Unknown if the weights fit and the cache is left out.
  [[nodiscard]] double max_requests() const {
    if (free_gb() < 0) return 0;
    return gb_per_request() > 0 ? std::floor(free_gb() / gb_per_request()) : kUnknown;
  }
  /// Nothing if that depends on a size that is not known.
  [[nodiscard]] std::optional<bool> fits() const {
    if (free_gb() < 0) return false;
    if (!is_known(free_gb() + gb_per_request())) return std::nullopt;
    return gb_per_request() == 0 || requests <= max_requests();
  }
};

}  // namespace moecarlo
