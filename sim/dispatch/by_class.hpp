#pragma once

#include <optional>

#include "sim/dispatch/by_token.hpp"
#include "sim/samplers/descent.hpp"

namespace moecarlo {

/// Draws slots' visits under a rule that goes by origin, without visiting tokens.
///
/// Tokens pick alike wherever they are, so a rule needs only how many tokens of each kind picked an expert, where
/// a kind is the tokens that every expert sends to the same copy. A Descent draws that, on a tree that keeps the
/// replicated experts together so that most of it sees one class. A request that picks alike is one unit, of a kind
/// that says how many of its tokens go to each copy.
class ClassSampler {
 public:
  /// Nothing if there are too many kinds to hold. With `any_weights`, it can draw with other weights in each lane.
  static std::optional<ClassSampler> make(const Weights& weights, const Demand& demand,
                                          const TokenDispatcher& dispatcher, bool any_weights);

  /// Adds to the layout's rows, as TokenDispatcher::add does. `weights` is null or one for each step.
  void draw(const LaneWeights* weights, StreamKey key, std::span<const int64_t> steps, Counts* rows) const;
  /// About how many vector binomials a draw is worth.
  [[nodiscard]] double effort() const;

 private:
  /// A token, or a request that picks alike: how many tokens of each kind it holds.
  struct UnitKind {
    std::vector<std::pair<int32_t, int32_t>> tokens;
    int32_t count = 0;  ///< in the group
  };
  /// A leaf's count goes, so many times over, to a row of the layout.
  struct Transfer {
    int32_t from;
    int32_t to;
    int32_t weight;
  };
  /// The units of one size.
  struct Pass {
    std::vector<UnitKind> kinds;
    double typical_units;
    Descent descent;
    std::vector<Transfer> transfers;
  };
  class Builder;

  std::vector<Pass> passes_;  ///< requests, and then the single tokens
  double correlation_ = 0;
};

}  // namespace moecarlo
