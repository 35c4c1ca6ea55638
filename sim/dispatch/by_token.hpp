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

 private:
  const DispatchRule* rule_;
  const Layout* layout_;
  // For a rule by source: expert e's slot for GPU g is slots_[start_[e] + g], or that with no g if it has one copy.
  std::vector<int32_t> start_;
  std::vector<int32_t> slots_;
};

}  // namespace moecarlo
