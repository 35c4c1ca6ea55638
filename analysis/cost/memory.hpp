#pragma once

#include "analysis/cost/model.hpp"
#include "sim/engine/scenario.hpp"

namespace moecarlo {

struct MemoryOptions {
  std::optional<double> reserved_gb;
};

inline double usual_reserved_gb(double hbm_gb) {
  constexpr double kPercent = 15;
  return hbm_gb * kPercent / 100;
}

/// One GPU's memory, in units of 1e9 bytes.
struct Memory {
  double capacity_gb = kUnknown;
  double reserved_gb = kUnknown;
  double expert_weight_gb = kUnknown;
  double drafter_weight_gb = 0;
  double kv_gb_per_request = 0;  ///< 0 if the cache is left out
  double requests = 0;

  /// A `context` of 0 leaves the KV cache out.
  static Memory of(const Scenario& scenario, const Model& model, const Hardware& hardware, double context,
                   const MemoryOptions& options) {
    const auto weight_gb = [&](const Stage& stage) {
      return stage.layers() * stage.cluster.slots_per_gpu() * model.expert().weight_bytes / kBytesPerGb;
    };
    return {or_unknown(hardware.hbm_gb),
            or_unknown(options.reserved_gb),
            weight_gb(scenario.main()),
            scenario.has_drafter() ? weight_gb(scenario.stages.back()) : 0,
            context > 0 ? context * or_unknown(model.kv_bytes_per_token) / kBytesPerGb : 0,
            static_cast<double>(scenario.batch().requests)};
  }

  [[nodiscard]] double kv_gb() const { return kv_gb_per_request * requests; }
  /// What is left for the requests.
  [[nodiscard]] double free_gb() const { return capacity_gb - reserved_gb - expert_weight_gb - drafter_weight_gb; }
  /// With an unknown cache, the least that is needed.
  [[nodiscard]] double needed_gb() const { return capacity_gb - free_gb() + std::fmax(0.0, kv_gb()); }

  /// Unknown if the weights fit and the cache is left out.
  [[nodiscard]] double max_requests() const {
    if (free_gb() < 0) return 0;
    return kv_gb_per_request > 0 ? std::floor(free_gb() / kv_gb_per_request) : kUnknown;
  }
  /// Nothing if that depends on a size that is not known.
  [[nodiscard]] std::optional<bool> fits() const {
    if (free_gb() < 0) return false;
    if (!is_known(free_gb() + kv_gb_per_request)) return std::nullopt;
    return kv_gb_per_request == 0 || requests <= max_requests();
  }
};

}  // namespace moecarlo
