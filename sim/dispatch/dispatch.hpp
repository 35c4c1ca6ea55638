#pragma once

#include <string_view>

#include "sim/dispatch/layout.hpp"
#include "sim/simd/lanes.hpp"

namespace moecarlo {

/// How an expert's visits are split among its copies. A rule has exactly one of the three functions.
struct DispatchRule {
  std::string_view name;
  /// Splits the counts in the experts' rows into the rows of their copies.
  void (*split)(const Layout& layout, LaneStreams& streams, Counts* rows) = nullptr;
  /// A visit goes to copy number `turn` modulo the number of copies.
  uint64_t (*turn)(int gpu, int token) = nullptr;
  /// Sets the copy number that each source GPU uses for the expert in `slots`.
  void (*by_source)(const Cluster& cluster, int expert, std::span<const int32_t> slots,
                    std::span<int32_t> copy) = nullptr;
  bool evens_out = false;   ///< the copies share the sampling noise, and add none
  bool rebalances = false;  ///< load can pass from GPU to GPU through shared experts

  [[nodiscard]] Detail needs() const {
    return split != nullptr ? Detail::kCounts : turn != nullptr ? Detail::kTokens : Detail::kSources;
  }
  /// The rule goes by a token's index or its source GPU.
  [[nodiscard]] bool by_origin() const { return split == nullptr; }
};

std::span<const DispatchRule> dispatch_rules();

/// The share of an expert's visits that each of its copies can expect.
std::vector<double> expected_shares(const DispatchRule& rule, const Cluster& cluster, int tokens_per_gpu,
                                    int expert, std::span<const int32_t> slots);

/// The integer split with the lowest peak GPU load.
void split_optimally(const Layout& layout, LaneStreams& streams, Counts* rows);

}  // namespace moecarlo
