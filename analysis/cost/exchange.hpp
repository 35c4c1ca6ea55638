#pragma once

#include "analysis/cost/model.hpp"
#include "sim/shape.hpp"

// Dispatch and combine: the tokens' way to their experts' GPUs and back.
namespace moecarlo {

enum class ExchangeMode : uint8_t { kAuto, kNone, kSerial, kOverlapped };

struct ExchangeOptions {
  ExchangeMode mode = ExchangeMode::kAuto;

  /// Whether the exchange is taken to cost nothing.
  [[nodiscard]] bool is_hidden(const Fabric& fabric, int gpus) const {
    return mode == ExchangeMode::kNone || (mode == ExchangeMode::kAuto && fabric.share_beyond(gpus) == 0);
  }
};

/// The GPUs that a token's picks lie on, on average.
inline double destination_gpus(const Router& router, int gpus) {
  const double elsewhere = router.experts - static_cast<double>(router.experts) / gpus;
  double missed = 1;
  for (int pick = 0; pick < router.top_k; ++pick)
    missed *= std::max(0.0, elsewhere - pick) / (router.experts - pick);
  return std::min<double>(router.top_k, gpus * (1 - missed));
}

/// What dispatch and combine together add to one layer-step. The default adds nothing.
struct ExchangePrice {
  double latency_ms = 0;
  double ms_per_visit = 0;  ///< of the busiest GPU
  bool overlapped = false;

  static ExchangePrice of(const Router& router, int gpus, double visit_bytes, const Fabric& fabric,
                          const ExchangeOptions& options) {
    // Least squares on relative error. The first three fit the GB200 NVL72 table of TensorRT-LLM's tech blog 18;
    // the last then fits DeepEP's low-latency table on H800 at EP16 to EP256, where the NIC runs at its nominal
    // rate. tests/analysis/exchange_test.cpp holds both tables.
    constexpr double kLatencyUs = 40.9;
    constexpr double kLatencyUsPerDoubling = 0.91;
    constexpr double kLinkEfficiency = 0.693;
    constexpr double kNetworkLatencyUs = 85.6;

    if (gpus == 1 || options.is_hidden(fabric, gpus)) return {};
    const double beyond = fabric.share_beyond(gpus);
    const double link_ms = (1 - beyond) * fabric.link_ms_per_byte() / kLinkEfficiency;
    const double network_ms = beyond == 0 ? 0 : beyond * fabric.nic_ms_per_byte();
    return {
        (kLatencyUs + kLatencyUsPerDoubling * std::log2(gpus) + (beyond == 0 ? 0 : kNetworkLatencyUs)) / kUsPerMs,
        visit_bytes * destination_gpus(router, gpus) / router.top_k * larger(link_ms, network_ms),
        options.mode == ExchangeMode::kOverlapped};
  }

  [[nodiscard]] double ms(double max_visits, double layer_ms) const {
    const double whole = max_visits > 0 ? latency_ms + max_visits * ms_per_visit : 0;
    return overlapped ? larger(0, whole - layer_ms) : whole;
  }
};

}  // namespace moecarlo
