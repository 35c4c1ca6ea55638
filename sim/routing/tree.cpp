#include "sim/routing/tree.hpp"

#include <numeric>

#include "sim/memo.hpp"

namespace moecarlo {

std::shared_ptr<const Tree> Tree::of(const Router& router) {
  static Memo<Tree> trees(4);
  const auto key = StreamKey{}.then(router.experts).then(router.top_k).then(router.groups).then(router.groups_kept);
  return trees.get(key, [&] {
    std::vector<int32_t> order(router.experts);
    std::iota(order.begin(), order.end(), 0);
    return Tree(router, order,
                [&](auto experts) { return cut_in_half(router.simplified(), static_cast<int>(experts.size())); });
  });
}

int cut_in_half(const Router& router, int experts) {
  const int size = router.group_size();
  return experts > size ? experts / size / 2 * size : experts / 2;
}

Tree::Tree(const Router& router, std::span<const int32_t> order, const Cut& cut) : router_(router.simplified()) {
  for (int expert = 0; expert < router_.experts; ++expert) {
    nodes_.push_back({kLeaf, kLeaf, 2 * expert, 2});
    for (const int picks : {0, 1}) {
      states_.push_back({0, 0, picks});
      groups_.push_back(picks);
    }
  }
  build(order, cut);
}

int32_t Tree::build(std::span<const int32_t> experts, const Cut& cut) {
  if (experts.size() == 1) return experts.front();
  const int left_count = cut(experts);
  const int32_t left = build(experts.first(left_count), cut);
  const int32_t right = build(experts.subspan(left_count), cut);

  const bool above_groups = std::ssize(experts) > router_.group_size();
  const bool root = std::ssize(experts) == router_.experts;
  const int group_counts = router_.groups_kept + 1;
  thread_local std::vector<std::vector<Way>> found;  // by picks and groups; empty between calls
  const int labels = (std::min(router_.top_k, static_cast<int>(experts.size())) + 1) * group_counts;
  if (std::ssize(found) < labels) found.resize(labels);
  for (int32_t a = nodes_[left].first_state; a < nodes_[left].first_state + nodes_[left].states; ++a) {
    for (int32_t b = nodes_[right].first_state; b < nodes_[right].first_state + nodes_[right].states; ++b) {
      const int picks = states_[a].picks + states_[b].picks;
      const int groups = above_groups ? groups_[a] + groups_[b] : std::min(picks, 1);
      if (picks > router_.top_k || groups > router_.groups_kept || (root && picks < router_.top_k)) continue;
      found[picks * group_counts + (root ? 0 : groups)].push_back({a, b});
    }
  }
  const auto first_state = static_cast<int32_t>(states_.size());
  for (int label = 0; label < labels; ++label) {
    if (found[label].empty()) continue;
    states_.push_back(
        {static_cast<int32_t>(ways_.size()), static_cast<int32_t>(found[label].size()), label / group_counts});
    groups_.push_back(label % group_counts);
    ways_.insert(ways_.end(), found[label].begin(), found[label].end());
    found[label].clear();
  }
  nodes_.push_back({left, right, first_state, static_cast<int32_t>(states_.size()) - first_state});
  return static_cast<int32_t>(nodes_.size()) - 1;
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
