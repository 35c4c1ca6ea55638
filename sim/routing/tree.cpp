#include "sim/routing/tree.hpp"

#include <map>

#include "sim/memo.hpp"

namespace moecarlo {

std::shared_ptr<const Tree> Tree::of(const Router& router) {
  static Memo<Tree> trees(4);
  const auto key = StreamKey{}.then(router.experts).then(router.top_k).then(router.groups).then(router.groups_kept);
  return trees.get(key, [&] { return Tree(router); });
}

Tree::Tree(const Router& router) : router_(router.simplified()), rows_(router.experts + 2) {
  for (int expert = 0; expert < router_.experts; ++expert) {
    states_.push_back({0, 0, idle_row()});
    states_.push_back({0, 0, expert});
  }
  build(0, router_.experts, idle_row() + 1);
}

// The sampler runs the states from last to first: a node, its right subtree, then its left subtree. So the left
// child's rows must outlast the right subtree, whose rows therefore start after them.
std::vector<Tree::Label> Tree::build(int first, int count, int first_row) {
  const int size = router_.group_size();
  const auto groups_of = [&](int picks) { return picks > 0 ? 1 : 0; };
  if (count == 1) return {{0, 0, 2 * first}, {1, 1, 2 * first + 1}};

  const bool above_groups = count > size;
  const int left_count = above_groups ? count / size / 2 * size : count / 2;
  const int own_rows = std::min(count, router_.top_k) * (above_groups ? router_.groups_kept : 1);
  const int left_rows = std::min(left_count, router_.top_k) * (left_count > size ? router_.groups_kept : 1);
  rows_ = std::max(rows_, first_row + own_rows);
  const auto left = build(first, left_count, first_row + own_rows);
  const auto right = build(first + left_count, count - left_count, first_row + own_rows + left_rows);

  const bool root = count == router_.experts;
  std::map<std::pair<int, int>, std::vector<Way>> found;
  for (const Label& a : left) {
    for (const Label& b : right) {
      const int picks = a.picks + b.picks;
      const int groups = above_groups ? a.groups + b.groups : groups_of(picks);
      if (picks > router_.top_k || groups > router_.groups_kept || (root && picks < router_.top_k)) continue;
      found[{picks, root ? 0 : groups}].push_back({a.state, b.state});
    }
  }
  std::vector<Label> labels;
  int row = first_row;
  for (const auto& [label, ways] : found) {
    labels.push_back({label.first, label.second, static_cast<int32_t>(states_.size())});
    states_.push_back({static_cast<int32_t>(ways_.size()), static_cast<int32_t>(ways.size()),
                       label.first == 0 ? idle_row() : row++});
    ways_.insert(ways_.end(), ways.begin(), ways.end());
  }
  return labels;
}

std::vector<double> Tree::inside(const Weights& weights) const {
  std::vector<double> total(states_.size());
  const size_t experts = weights.take.size();
  for (size_t expert = 0; expert < experts; ++expert) {
    total[2 * expert] = weights.skip[expert];
    total[2 * expert + 1] = weights.take[expert];
  }
  for (size_t s = 2 * experts; s < states_.size(); ++s) {
    double sum = 0;
    const Way* way = &ways_[states_[s].first_way];
    for (int i = 0; i < states_[s].ways; ++i) sum += total[way[i].left] * total[way[i].right];
    total[s] = sum;
  }
  return total;
}

std::vector<double> Tree::occupancy(const std::vector<double>& inside) const {
  std::vector<double> outside(states_.size());
  outside.back() = 1 / inside.back();
  for (size_t s = states_.size(); s-- > 0;) {
    const Way* way = ways_.data() + states_[s].first_way;
    const double above = outside[s];
    for (int i = 0; i < states_[s].ways; ++i) {
      outside[way[i].left] += above * inside[way[i].right];
      outside[way[i].right] += above * inside[way[i].left];
    }
    outside[s] = above * inside[s];
  }
  return outside;
}

}  // namespace moecarlo
