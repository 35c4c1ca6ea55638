#pragma once

#include "sim/dispatch/dispatch.hpp"
#include "sim/samplers/sampler.hpp"

namespace moecarlo {

/// Applies a rule that depends on a token's index or source GPU.
class TokenDispatcher {
 public:
  /// Keeps references to both.
  TokenDispatcher(const DispatchRule& rule, const Layout& layout);
  /// Adds the run's visits to `slot_visits`.
  void add(const TokenRun& run, int top_k, std::span<int32_t> slot_visits) const;

  /// Adds one GPU's visits to each expert to the slots' rows, under a rule by source.
  void add(int gpu, std::span<const Counts> counts, Counts* slot_rows) const;

 private:
  [[nodiscard]] int32_t slot_for(int expert, int gpu) const {
    return slots_[std::min(start_[expert] + gpu, start_[expert + 1] - 1)];
  }
  const DispatchRule* rule_;
  const Layout* layout_;
  // For a rule by source: expert e's slot for GPU g is slots_[start_[e] + g], or that with no g if it has one copy.
  std::vector<int32_t> start_;
  std::vector<int32_t> slots_;
};

}  // namespace moecarlo
