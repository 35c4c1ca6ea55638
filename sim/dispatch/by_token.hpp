#pragma once

#include "sim/dispatch/dispatch.hpp"
#include "sim/samplers/sampler.hpp"

namespace moecarlo {

/// Applies a rule that depends on a token's index or source GPU. It counts visits in the rows that SlotLayout
/// describes. A visit that has yet to draw its copy waits in its expert's own row.
class TokenDispatcher {
 public:
  /// Keeps references to the first two. `deal` decides the choices that hold for the whole plan.
  TokenDispatcher(const DispatchRule& rule, const SlotLayout& layout, StreamKey deal);

  /// The row that a token's visit to an expert goes to.
  [[nodiscard]] int32_t row_for(int expert, int gpu, int token) const;

  [[nodiscard]] const DispatchRule& rule() const { return *rule_; }
  [[nodiscard]] const SlotLayout& layout() const { return *layout_; }

  void add(const TokenRun& run, int top_k, std::span<int32_t> visits) const;
  /// Adds one GPU's visits to each expert, under a rule by source, to the lanes from `first` on.
  void add(int gpu, std::span<const Counts> counts, int first, int lanes, Counts* rows) const;
  /// Sends the waiting visits to their copies.
  void finish(LaneStreams& streams, Counts* rows) const;

 private:
  const DispatchRule* rule_;
  const SlotLayout* layout_;
  // For a rule by source: a replicated expert e's row for GPU g is rows_[start_[e] + g].
  std::vector<int32_t> start_;
  std::vector<int32_t> rows_;
};

}  // namespace moecarlo
