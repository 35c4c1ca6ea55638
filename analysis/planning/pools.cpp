#include "analysis/planning/pools.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <vector>

namespace moecarlo {
namespace {

/// Rounded to single precision, so that twice the groups of each pool is a tie.
auto merit_of(const Pools& pools) {
  return std::tuple(static_cast<float>(pools.requests_per_s_per_gpu()), pools.gpus(),
                    pools.decode_requests_per_s + pools.prefill_requests_per_s);
}

/// Those that qualify, the fastest first.
std::vector<size_t> by_rate(std::span<const Offer> offers) {
  std::vector<size_t> order(offers.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t index) { return !(offers[index].requests_per_s_per_gpu > 0); });
  std::ranges::stable_sort(order, std::greater<>(),
                           [&](size_t index) { return offers[index].requests_per_s_per_gpu; });
  return order;
}

/// For each size of the decode pool, the best prefill pool is one of the two nearest to matching it.
void try_sizes(const Offer& decode, const Offer& prefill, Pools pools, int gpus,
               const std::function<void(const Pools&)>& consider) {
  for (pools.decode_gpus = decode.ep; pools.decode_gpus + prefill.ep <= gpus; pools.decode_gpus += decode.ep) {
    pools.decode_requests_per_s = pools.decode_gpus * decode.requests_per_s_per_gpu;
    const int most_groups = (gpus - pools.decode_gpus) / prefill.ep;
    const double matching = pools.decode_requests_per_s / (prefill.ep * prefill.requests_per_s_per_gpu);
    const int below = static_cast<int>(std::min<double>(matching, most_groups));
    for (const int groups : {below, below + 1}) {
      pools.prefill_gpus = std::clamp(groups, 1, most_groups) * prefill.ep;
      pools.prefill_requests_per_s = pools.prefill_gpus * prefill.requests_per_s_per_gpu;
      consider(pools);
    }
  }
}

}  // namespace

std::optional<Pools> best_pools(std::span<const Offer> decode, std::span<const Offer> prefill, int gpus) {
  constexpr double kRounding = 1e-6;
  const std::vector<size_t> prefills = by_rate(prefill);
  std::optional<Pools> best;
  for (const size_t i : by_rate(decode)) {
    for (const size_t j : prefills) {
      const double if_matched = 1 / (1 / decode[i].requests_per_s_per_gpu + 1 / prefill[j].requests_per_s_per_gpu);
      if (best && if_matched * (1 + kRounding) < best->requests_per_s_per_gpu()) break;
      try_sizes(decode[i], prefill[j], {i, j}, gpus, [&](const Pools& pools) {
        if (!best || merit_of(pools) > merit_of(*best)) best = pools;
      });
    }
  }
  return best;
}

Pools fullest_pools(const Offer& decode, const Offer& prefill, int gpus, double least_per_gpu) {
  Pools fullest;
  try_sizes(decode, prefill, {}, gpus, [&](const Pools& pools) {
    if (pools.requests_per_s() > fullest.requests_per_s() && pools.requests_per_s_per_gpu() >= least_per_gpu)
      fullest = pools;
  });
  return fullest;
}

int largest_that(int least, int most, const std::function<bool(int)>& holds) {
  int low = least - 1;
  for (int high = most; low < high;) {
    const int middle = low + (high - low + 1) / 2;
    if (holds(middle)) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

}  // namespace moecarlo
