#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "sim/shape.hpp"
#include "sim/simd/lanes.hpp"

namespace moecarlo {

/// A router's distribution: a subset's probability is proportional to the product of `take` over the experts in it
/// and `skip` over the rest. An expert's two numbers sum to 1; holding both keeps weights of 0 and infinity exact.
struct Weights {
  Router router;
  std::vector<double> take;
  std::vector<double> skip;
};

/// The same for each lane.
struct LaneWeights {
  std::vector<Reals> take;
  std::vector<Reals> skip;
  int lanes = 0;
};

/// The experts as the leaves of a binary tree. A token's state at a node is the number of its picks below the node
/// and, above the groups, the number of groups that they touch.
class Tree {
 public:
  /// One way for a state to arise: from a state of each child.
  struct Way {
    int32_t left;
    int32_t right;
  };
  struct State {
    int32_t first_way = 0;
    int32_t ways = 0;
    int32_t picks = 0;
  };
  /// Its states are consecutive.
  struct Node {
    int32_t left = kLeaf;
    int32_t right = kLeaf;
    int32_t first_state = 0;
    int32_t states = 0;
  };
  static constexpr int32_t kLeaf = -1;
  /// Says how many of a node's experts go to its left child. Under a group limit it must not cut a group while it
  /// has several.
  using Cut = std::function<int(std::span<const int32_t> experts)>;

  /// Trees are shared between all who ask for the same router.
  static std::shared_ptr<const Tree> of(const Router& router);
  /// With the leaves in the given order, in which a group's experts stand together.
  Tree(const Router& router, std::span<const int32_t> order, const Cut& cut);

  /// States 2e and 2e + 1 are expert e skipped and taken. Children come before parents, and the root is last.
  [[nodiscard]] const std::vector<State>& states() const { return states_; }
  [[nodiscard]] const std::vector<Way>& ways() const { return ways_; }
  /// Node e is expert e. Children come before parents, and the root is last.
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }

  /// The total weight of the subsets in each state.
  [[nodiscard]] std::vector<double> inside(const Weights& weights) const;
  /// The probability that a token is in each state.
  [[nodiscard]] std::vector<double> occupancy(const std::vector<double>& inside) const;

 private:
  int32_t build(std::span<const int32_t> experts, const Cut& cut);

  Router router_;
  std::vector<Node> nodes_;
  std::vector<State> states_;
  std::vector<int32_t> groups_;  ///< that each state touches
  std::vector<Way> ways_;
};

/// Half of the experts, or of the groups while there are several.
int cut_in_half(const Router& router, int experts);

}  // namespace moecarlo
