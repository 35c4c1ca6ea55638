#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>

// Sharing GPUs between a decode pool and a prefill pool, each made of equal expert-parallel groups.
namespace moecarlo {

/// One way to run a pool's groups.
struct Offer {
  int ep = 1;
  double requests_per_s_per_gpu = 0;  ///< 0 if it does not qualify
};

struct Pools {
  size_t decode = 0;  ///< among the offers
  size_t prefill = 0;
  int decode_gpus = 0;
  int prefill_gpus = 0;
  // What each pool could serve. The slower one sets the pace.
  double decode_requests_per_s = 0;
  double prefill_requests_per_s = 0;

  [[nodiscard]] int gpus() const { return decode_gpus + prefill_gpus; }
  [[nodiscard]] double requests_per_s() const { return std::min(decode_requests_per_s, prefill_requests_per_s); }
  [[nodiscard]] double requests_per_s_per_gpu() const { return requests_per_s() / gpus(); }
};

/// The offers and the numbers of groups that serve the most requests for each GPU used, within `gpus`. Ties go to
/// more GPUs, and then to more room in the pool that does not set the pace. Nothing if no two groups fit.
std::optional<Pools> best_pools(std::span<const Offer> decode, std::span<const Offer> prefill, int gpus);

/// With the same two offers, the numbers of groups that serve the most requests in all, among those that serve at
/// least so many for each GPU.
Pools fullest_pools(const Offer& decode, const Offer& prefill, int gpus, double least_per_gpu = 0);

/// The largest number from `least` to `most` that `holds`, or least - 1. It must hold for all below one that does.
int largest_that(int least, int most, const std::function<bool(int)>& holds);

}  // namespace moecarlo
