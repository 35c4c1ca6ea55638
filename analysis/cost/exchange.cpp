#include "analysis/cost/exchange.hpp"

#include <cmath>

namespace moecarlo {
namespace {

// Least squares on relative error. The first three fit the GB200 NVL72 table of TensorRT-LLM's tech blog 18; the
// last then fits DeepEP's low-latency table on H800 at EP16 to EP256, where the NIC runs at its nominal rate.
// tests/analysis/exchange_test.cpp holds both tables.
constexpr double kLatencyUs = 40.9;
constexpr double kLatencyUsPerDoubling = 0.91;
constexpr double kLinkEfficiency = 0.693;
constexpr double kNetworkLatencyUs = 85.6;

}  // namespace

double destination_gpus(const Router& router, int gpus) {
  const double elsewhere = router.experts - static_cast<double>(router.experts) / gpus;
  double missed = 1;
  for (int pick = 0; pick < router.top_k; ++pick)
    missed *= std::max(0.0, elsewhere - pick) / (router.experts - pick);
  return std::min<double>(router.top_k, gpus * (1 - missed));
}

ExchangePrice ExchangePrice::of(const Router& router, int gpus, double visit_bytes, const Fabric& fabric,
                                bool overlapped) {
  if (gpus == 1) return {};
  const bool crosses = fabric.crosses_domain(gpus);
  const double inside = crosses ? fabric.domain_gpus / gpus : 1;
  const double link_ms = inside / (fabric.link_gb_per_s * 1e6 * kLinkEfficiency);
  const double network_ms = crosses ? (1 - inside) / (fabric.nic_gbit_per_s / 8 * 1e6) : 0;
  return {(kLatencyUs + kLatencyUsPerDoubling * std::log2(gpus) + (crosses ? kNetworkLatencyUs : 0)) / 1e3,
          visit_bytes * destination_gpus(router, gpus) / router.top_k * std::max(link_ms, network_ms), overlapped};
}

}  // namespace moecarlo
