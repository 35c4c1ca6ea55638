#pragma once

#include "analysis/roofline.hpp"

namespace moecarlo {

/// What joins the GPUs.
struct Fabric {
  double domain_gpus = kUnknown;
  double link_gb_per_s = kUnknown;
  double nic_gbit_per_s = kUnknown;

  [[nodiscard]] bool crosses_domain(int gpus) const { return gpus > domain_gpus; }
  /// The time for a GPU to fetch one byte of weights from another.
  [[nodiscard]] double fetch_ms_per_byte(int gpus) const {
    return 1e-6 / (crosses_domain(gpus) ? nic_gbit_per_s / 8 : link_gb_per_s);
  }
};

/// What dispatch and combine together add to one layer-step. The default adds nothing.
struct ExchangePrice {
  double latency_ms = 0;
  double ms_per_visit = 0;  ///< of the busiest GPU
  bool overlapped = false;

  static ExchangePrice of(const Router& router, int gpus, double visit_bytes, const Fabric& fabric,
                          bool overlapped);

  [[nodiscard]] double ms(double max_visits, double layer_ms) const {
    const double whole = max_visits > 0 ? latency_ms + max_visits * ms_per_visit : 0;
    return overlapped ? std::max(whole - layer_ms, 0.0) : whole;
  }
};

/// The GPUs that a token's picks lie on, on average.
double destination_gpus(const Router& router, int gpus);

}  // namespace moecarlo
