#include "sim/samplers/descent.hpp"

#include <algorithm>

namespace moecarlo {
namespace {

/// The rows that one class needs at a node. At a leaf, only the state with a pick has one.
int rows_of(const Tree::Node& node) { return node.left == Tree::kLeaf ? 1 : node.states; }

}  // namespace

void clear_rows(std::vector<Counts>& rows, int needed) {
  if (std::ssize(rows) < needed) rows.resize(needed);
  std::fill_n(rows.begin(), needed, Counts{});
}

Descent::Descent(std::shared_ptr<const Tree> tree, const Weights& weights, const Labels& labels, bool any_weights)
    : tree_(std::move(tree)), rows_(weights.router.experts) {
  std::vector<Classes> classes = find_classes(labels);
  for (int expert = 0; expert < weights.router.experts; ++expert) {
    Classes& leaf = classes[expert];
    leaf.row = leaf.count == 1 ? expert : rows_;
    rows_ += leaf.count == 1 ? 0 : leaf.count;
    leaf_rows_.push_back(leaf.row);
  }
  const auto root = static_cast<int32_t>(classes.size()) - 1;
  if (tree_->nodes()[root].left != Tree::kLeaf) {
    classes[root].row = rows_;
    give_rows(classes, root, rows_ + classes[root].count);
  }
  for (size_t kind = 0; kind < labels.shares.size(); ++kind)
    root_rows_.push_back(classes[root].row + (classes[root].count > 1 ? classes[root].of_kind[kind] : 0));
  compile(classes, tree_->inside(weights), any_weights);
}

/// A node's classes are the pairs of its children's that occur.
std::vector<Descent::Classes> Descent::find_classes(const Labels& labels) {
  const auto& nodes = tree_->nodes();
  std::vector<Classes> classes(nodes.size());
  splits_.classes = {TokenClass{}};
  for (size_t expert = 0; expert < labels.by_expert.size(); ++expert) {
    const auto& own = labels.by_expert[expert];
    if (!own.empty() && std::ranges::max(own) > 0) classes[expert] = {own, std::ranges::max(own) + 1};
  }
  std::vector<int32_t> number_of_pair;
  for (size_t n = 0; n < nodes.size(); ++n) {
    if (nodes[n].left == Tree::kLeaf) continue;
    const Classes& left = classes[nodes[n].left];
    const Classes& right = classes[nodes[n].right];
    if (left.count == 1 && right.count == 1) continue;
    Classes& own = classes[n];
    own.first = static_cast<int32_t>(splits_.classes.size());
    own.count = 0;
    number_of_pair.assign(static_cast<size_t>(left.count) * right.count, -1);
    for (size_t kind = 0; kind < labels.shares.size(); ++kind) {
      const int32_t a = left.count > 1 ? left.of_kind[kind] : 0;
      const int32_t b = right.count > 1 ? right.of_kind[kind] : 0;
      int32_t& number = number_of_pair[static_cast<size_t>(a) * right.count + b];
      if (number < 0) {
        number = own.count++;
        splits_.classes.push_back(
            {number * rows_of(nodes[n]), a * rows_of(nodes[nodes[n].left]), b * rows_of(nodes[nodes[n].right]), 0});
      }
      own.of_kind.push_back(number);
      splits_.classes[own.first + number].share += static_cast<float>(labels.shares[kind]);
    }
  }
  return classes;
}

// A run takes a node, then its right subtree, then its left subtree. So the left child's rows must outlast the
// right subtree, and both subtrees can use the rows after the two children's.
void Descent::give_rows(std::vector<Classes>& classes, int32_t node, int first_free) {
  const auto& nodes = tree_->nodes();
  const std::array children{nodes[node].left, nodes[node].right};
  for (const int32_t child : children) {
    if (nodes[child].left == Tree::kLeaf) continue;
    classes[child].row = first_free;
    first_free += classes[child].count * rows_of(nodes[child]);
  }
  rows_ = std::max(rows_, first_free);
  for (const int32_t child : children) {
    if (nodes[child].left != Tree::kLeaf) give_rows(classes, child, first_free);
  }
}

/// Turns the tree into multinomials, parents first.
void Descent::compile(const std::vector<Classes>& classes, const std::vector<double>& inside, bool any_weights) {
  // A way that fewer tokens than this take is far below the resolution of a uniform number, and is left out.
  constexpr double kNegligible = 1e-24;
  // Where other weights may come, no way is left out, and each counts as taken this often at least.
  constexpr double kLeastShare = 1e-200;
  const auto& nodes = tree_->nodes();
  const auto& states = tree_->states();
  const auto row_of = [&](int32_t node, int32_t state) {
    if (states[state].picks == 0) return kNoRow;
    return classes[node].row + (nodes[node].left == Tree::kLeaf ? 0 : state - nodes[node].first_state);
  };
  std::vector<double> occupancy(states.size());
  occupancy.back() = 1;
  std::vector<std::pair<double, Tree::Way>> ways;
  const auto add_split = [&](int32_t n, int32_t s) {
    ways.clear();
    for (const Tree::Way& way : std::span(tree_->ways()).subspan(states[s].first_way, states[s].ways)) {
      const double share = inside[s] > 0 ? occupancy[s] * (inside[way.left] * inside[way.right] / inside[s]) : 0;
      const std::pair entry(any_weights ? std::max(share, kLeastShare) : share, way);
      const auto likelier = [](const auto& a, const auto& b) { return a.first > b.first; };
      ways.insert(std::upper_bound(ways.begin(), ways.end(), entry, likelier), entry);
    }
    while (!any_weights && ways.size() > 1 && ways.back().first < kNegligible) ways.pop_back();
    const size_t first = splits_.branches.size();
    splits_.splits.push_back({row_of(n, s), static_cast<int32_t>(first), static_cast<int32_t>(ways.size()),
                              classes[n].first, classes[n].count});
    splits_.branches.resize(first + ways.size());
    double later = 0;
    for (size_t i = ways.size(); i-- > 0;) {
      const auto& [share, way] = ways[i];
      splits_.branches[first + i] = {
          later > 0 ? Chance(share, later) : Chance(), share + later, row_of(nodes[n].left, way.left),
          row_of(nodes[n].right, way.right),           way.left,      way.right};
      later += share;
      occupancy[way.left] += share;
      occupancy[way.right] += share;
    }
  };
  splits_.splits.reserve(states.size() - 2 * leaf_rows_.size());
  splits_.branches.reserve(std::min<size_t>(tree_->ways().size(), 16 * leaf_rows_.size()));
  for (auto n = static_cast<int32_t>(nodes.size()) - 1; n >= std::ssize(leaf_rows_); --n) {
    for (int32_t s = nodes[n].first_state + nodes[n].states - 1; s >= nodes[n].first_state; --s) {
      if (occupancy[s] > 0 && states[s].picks > 0) add_split(n, s);
    }
  }
}

void Descent::repeat(int count) {
  for (int batch = 1; batch < count; ++batch)
    splits_.classes.push_back({batch * rows_, batch * rows_, batch * rows_, 1});
  for (Split& split : splits_.splits) split.classes = count;
}

double Descent::effort(double typical_tokens) const {
  constexpr double kEffortToLook = 0.07;  // at a row that may be empty
  constexpr double kEffortOfSingles = 0.8;
  double effort = 0;
  for (const Split& split : splits_.splits) {
    effort += kEffortToLook * split.classes;
    for (const Branch& branch : std::span(splits_.branches).subspan(split.first_branch, split.branches - 1)) {
      const double typical = branch.reach * typical_tokens / split.classes;
      effort += split.classes * (typical < kSinglyBelow ? kEffortOfSingles * std::min(1.0, kLanes * typical) : 1);
      if (typical < kSinglyBelow) break;
    }
  }
  return effort;
}

}  // namespace moecarlo
