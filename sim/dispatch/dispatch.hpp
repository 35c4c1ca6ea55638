#pragma once

#include <string_view>

#include "sim/dispatch/slot_layout.hpp"
#include "sim/gpu_time.hpp"
#include "sim/simd/lanes.hpp"

namespace moecarlo {

/// Stands for a copy's number where a source GPU has no copy near it.
inline constexpr int32_t kNoCopy = -1;

/// What such a GPU does.
enum class FarSources : uint8_t {
  kDealtEvenly,    ///< they are shuffled and dealt to the copies in turn, once for each plan
  kDrawnOnce,      ///< each draws a copy for itself, once for each plan
  kDrawnPerVisit,  ///< each visit draws its own
};

/// How an expert's visits are split among its copies. A rule has exactly one of the three functions.
struct DispatchRule {
  std::string_view name;
  /// Splits the counts in the experts' rows into the rows of their copies.
  void (*split)(const SlotLayout& layout, const GroupTime& time, LaneStreams& streams, Counts* rows) = nullptr;
  /// A visit goes to copy number `turn` modulo the number of copies.
  uint64_t (*turn)(int gpu, int token) = nullptr;
  /// Sets the copy number that each source GPU uses for the expert in `slots`, or kNoCopy.
  void (*by_source)(const Cluster& cluster, std::span<const int32_t> slots, std::span<int32_t> copy) = nullptr;
  bool goes_by_node = false;  ///< it depends on gpus_per_node, and only such a rule has far sources
  FarSources far_sources = FarSources::kDrawnPerVisit;
  bool evens_out = false;      ///< the copies share the sampling noise, and add none
  bool rebalances = false;     ///< load can pass from GPU to GPU through shared experts
  bool knows_time = false;     ///< it minimises time, and not visits
  bool forbids_twins = false;  ///< its engine refuses two copies of an expert on one GPU
  /// What the engine does instead, if anything, with a placement that it made itself and did not load.
  const DispatchRule* on_own_plan = nullptr;

  [[nodiscard]] Detail needs() const {
    return split != nullptr ? Detail::kCounts : turn != nullptr ? Detail::kTokens : Detail::kSources;
  }
  /// The rule goes by a token's index or its source GPU.
  [[nodiscard]] bool by_origin() const { return split == nullptr; }
  /// It makes random choices that hold for a whole plan.
  [[nodiscard]] bool deals() const { return far_sources != FarSources::kDrawnPerVisit; }
};

std::span<const DispatchRule> dispatch_rules();

/// Gives a copy to each source that has kNoCopy, if the rule deals.
void deal_copies(const DispatchRule& rule, int copies, Stream& stream, std::span<int32_t> copy);

/// The integer split with the lowest peak GPU load.
void split_optimally(const SlotLayout& layout, const GroupTime& time, LaneStreams& streams, Counts* rows);
/// The split with the least time that a local search finds, which is never more than that one's.
void split_in_least_time(const SlotLayout& layout, const GroupTime& time, LaneStreams& streams, Counts* rows);

}  // namespace moecarlo
