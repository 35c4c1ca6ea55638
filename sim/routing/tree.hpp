#pragma once

#include <memory>
#include <vector>

#include "sim/shape.hpp"

namespace moecarlo {

/// A router's distribution: a subset's probability is proportional to the product of `take` over the experts in it
/// and `skip` over the rest. An expert's two numbers sum to 1; holding both keeps weights of 0 and infinity exact.
struct Weights {
  Router router;
  std::vector<double> take;
  std::vector<double> skip;
};

/// The experts as the leaves of a binary tree. A token's state at a node is the number of its picks below the node
/// and, above the groups, the number of groups that they touch. The tree depends on the router's shape alone.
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
    int32_t row = 0;  ///< where the count sampler keeps its tokens; expert e's count is row e
  };

  /// Trees are shared between all who ask for the same router.
  static std::shared_ptr<const Tree> of(const Router& router);
  explicit Tree(const Router& router);

  /// States 2e and 2e + 1 are expert e skipped and taken. Children come before parents, and the root is last.
  [[nodiscard]] const std::vector<State>& states() const { return states_; }
  [[nodiscard]] const std::vector<Way>& ways() const { return ways_; }
  [[nodiscard]] int rows() const { return rows_; }
  /// The row that collects tokens with no picks below a node, which need no more splitting.
  [[nodiscard]] int idle_row() const { return router_.experts; }

  /// The total weight of the subsets in each state.
  [[nodiscard]] std::vector<double> inside(const Weights& weights) const;
  /// The probability that a token is in each state.
  [[nodiscard]] std::vector<double> occupancy(const std::vector<double>& inside) const;

 private:
  struct Label {
    int picks;
    int groups;
    int32_t state;
  };
  std::vector<Label> build(int first, int count, int first_row);

  Router router_;
  std::vector<State> states_;
  std::vector<Way> ways_;
  int rows_ = 0;
};

}  // namespace moecarlo
