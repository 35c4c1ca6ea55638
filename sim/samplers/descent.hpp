#pragma once

#include "sim/routing/tree.hpp"
#include "sim/simd/kernels.hpp"

namespace moecarlo {

/// Which kinds of token must be told apart at each expert. Kinds with the same label there may be counted together.
struct Labels {
  std::vector<double> shares{1.0};  ///< of the batch, for each kind
  /// By expert and kind, counting up from 0 in order of first appearance. Empty for an expert that tells none
  /// apart.
  std::vector<std::vector<int32_t>> by_expert;
};

/// Sends tokens down a tree. Tokens are independent, so all those in one state of a node split among its ways by
/// one multinomial, and the counts at the leaves are an exact draw.
///
/// Two kinds of token are of one class at a node if no expert below it tells them apart. Each class has rows of its
/// own, and classes merge on the way down as soon as they can.
class Descent {
 public:
  /// With `any_weights`, it can also run on other weights than these.
  Descent(std::shared_ptr<const Tree> tree, const Weights& weights, const Labels& labels, bool any_weights);

  [[nodiscard]] int rows() const { return rows_; }
  /// Where tokens of a kind must be added before a run.
  [[nodiscard]] int root_row(int kind) const { return root_rows_[kind]; }
  /// Where a run adds an expert's visits. For one that tells no kinds apart, that is the row of its own number.
  [[nodiscard]] int leaf_row(int expert, int label) const { return leaf_rows_[expert] + label; }
  [[nodiscard]] const Tree& tree() const { return *tree_; }

  /// Makes one that tells no kinds apart run `count` independent batches at once, each in rows of its own, which
  /// lie rows() apart. They share the work of weighing the branches.
  void repeat(int count);

  /// Leaves all rows but the leaves' at 0. `inside` is null, or the tree's for each lane.
  void run(LaneStreams& streams, double typical_tokens, const Reals* inside, Counts* rows) const {
    run_splits(streams, splits_, typical_tokens, inside, rows);
  }
  /// About how many vector binomials a run is worth.
  [[nodiscard]] double effort(double typical_tokens) const;

 private:
  struct Classes {
    std::vector<int32_t> of_kind;  ///< empty if there is one
    int count = 1;
    int32_t first = 0;  ///< in the list of the splits' classes
    int32_t row = 0;    ///< of the first state of the first class
  };
  [[nodiscard]] std::vector<Classes> find_classes(const Labels& labels);
  void give_rows(std::vector<Classes>& classes, int32_t node, int first_free);
  void compile(const std::vector<Classes>& classes, const std::vector<double>& inside, bool any_weights);

  std::shared_ptr<const Tree> tree_;
  Splits splits_;
  std::vector<int32_t> root_rows_;
  std::vector<int32_t> leaf_rows_;
  int rows_ = 0;
};

/// Grows the rows if they are too few, and clears that many.
void clear_rows(std::vector<Counts>& rows, int needed);

}  // namespace moecarlo
