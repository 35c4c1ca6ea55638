#include "sim/samplers/ordered_picks.hpp"

#include <algorithm>
#include <cmath>

#include "sim/error.hpp"

namespace moecarlo {

OrderedPicks::OrderedPicks(const Weights& weights)
    : router_(weights.router),
      cost_(router_.experts, 1),
      group_end_(router_.experts),
      free_groups_(router_.groups_kept),
      stride_(router_.experts + 1) {
  const int size = router_.group_size();
  std::vector<double> weight(router_.experts);
  for (int expert = 0; expert < router_.experts; ++expert) {
    group_end_[expert] = (expert / size + 1) * size;
    if (weights.skip[expert] > 0) {
      weight[expert] = weights.take[expert] / weights.skip[expert];
      continue;
    }
    always_.push_back(expert);
    free_groups_ -= cost_[expert];
    std::fill_n(&cost_[group_end_[expert] - size], size, 0);
  }
  const int picks = router_.top_k - static_cast<int>(always_.size());
  weight_.resize(table(picks + 1, 0));
  std::fill_n(weight_.begin(), table(1, 0), 1.0);
  for (int j = 1; j <= picks; ++j) {
    for (int groups = 0; groups <= free_groups_; ++groups) tabulate(weight, j, groups);
  }
  if (!std::isnormal(weight_[table(picks, free_groups_)])) {
    refuse("the popularity is too extreme to sample token by token; use sampler = \"counts\"");
  }
}

void OrderedPicks::tabulate(const std::vector<double>& weight, int picks, int groups) {
  double* unopened = &weight_[table(picks, groups)];
  double* opened = unopened + stride_;
  for (int e = router_.experts - 1; e >= 0; --e) {
    const auto finishing = [&](int left) { return weight[e] * weight_[table(picks - 1, left) + stride_ + e + 1]; };
    if (e + 1 == group_end_[e]) opened[e + 1] = unopened[e + 1];
    unopened[e] = unopened[e + 1] + (groups >= cost_[e] ? finishing(groups - cost_[e]) : 0);
    opened[e] = opened[e + 1] + finishing(groups);
  }
}

void OrderedPicks::draw(Stream& stream, std::span<int32_t> picks) const {
  constexpr int kTogether = 16;  // tokens whose searches overlap in the processor
  const int k = router_.top_k;
  const int free_picks = k - static_cast<int>(always_.size());
  const int tokens = static_cast<int>(picks.size()) / k;
  for (int first = 0; first < tokens; first += kTogether) {
    const int count = std::min(kTogether, tokens - first);
    std::array<int32_t, kTogether> last{};
    std::array<int32_t, kTogether> groups{};
    groups.fill(free_groups_);
    for (int j = free_picks; j > 0; --j) {
      // The pick is the last expert whose entry is at least `target`; entries fall along a table.
      std::array<const double*, kTogether> entries{};
      std::array<double, kTogether> target{};
      std::array<int32_t, kTogether> low{};
      std::array<int32_t, kTogether> high{};
      std::array<int32_t, kTogether> opens{};
      for (int t = 0; t < count; ++t) {
        const double* unopened = &weight_[table(j, groups[t])];
        const bool started = j < free_picks;
        const int32_t end = started ? group_end_[last[t]] : 0;
        target[t] = stream.uniform() * (started ? unopened[stride_ + last[t] + 1] : unopened[0]);
        opens[t] = static_cast<int32_t>(target[t] <= unopened[end]);
        entries[t] = unopened + (1 - opens[t]) * stride_;
        low[t] = last[t] + 1 + opens[t] * (end - last[t] - 1);
        high[t] = end + opens[t] * (router_.experts - end);
      }
      for (auto jump = static_cast<int32_t>(std::bit_floor(stride_ - 2)); jump > 0; jump /= 2) {
        for (int t = 0; t < count; ++t) {
          const int32_t probe = std::min(low[t] + jump, high[t]);
          low[t] += jump * static_cast<int32_t>(entries[t][probe] >= target[t]);
        }
      }
      for (int t = 0; t < count; ++t) {
        last[t] = low[t];
        groups[t] -= opens[t] * cost_[low[t]];
        picks[(first + t) * k + j - 1] = low[t];
      }
    }
    for (int t = first; t < first + count; ++t) std::ranges::copy(always_, picks.data() + (t * k + free_picks));
  }
}

}  // namespace moecarlo
