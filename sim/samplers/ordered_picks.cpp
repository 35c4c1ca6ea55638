#include "sim/samplers/ordered_picks.hpp"

#include <algorithm>
#include <cmath>

#include "sim/error.hpp"

namespace moecarlo {
namespace {

constexpr int kTogether = 16;  // tokens whose searches overlap in the processor

struct Token {
  const double* table;
  const double* at;
  double target;
  int32_t last;    ///< its latest pick
  int32_t groups;  ///< that it may still open
};

/// Moves each token to the last of `entries` entries, `step` apart, that is at least its target. Entries fall.
void bisect(std::span<Token> tokens, int entries, std::ptrdiff_t step) {
  for (; entries > 1; entries -= entries / 2) {
    const std::ptrdiff_t jump = entries / 2 * step;
    for (Token& token : tokens) token.at += jump & -static_cast<std::ptrdiff_t>(token.at[jump] >= token.target);
  }
}

}  // namespace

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
  const int k = router_.top_k;
  const int size = router_.group_size();
  const int free_picks = k - static_cast<int>(always_.size());
  const int tokens = static_cast<int>(picks.size()) / k;
  for (int first = 0; first < tokens; first += kTogether) {
    const int count = std::min(kTogether, tokens - first);
    std::array<Token, kTogether> batch{};
    const auto some = std::span(batch).first(count);
    for (Token& token : some) token.groups = free_groups_;
    for (int j = free_picks; j > 0; --j) {
      for (Token& token : some) {
        token.at = token.table = &weight_[table(j, token.groups)];
        token.target = stream.uniform() * token.table[j < free_picks ? stride_ + token.last + 1 : 0];
      }
      bisect(some, router_.groups, size);
      // A target above the weight of all later groups means that the pick lies in the open one.
      for (Token& token : some) {
        const auto start = token.at - token.table;
        const int end = j < free_picks ? group_end_[token.last] : 0;
        const std::ptrdiff_t stays = token.target > token.table[end] ? 1 : 0;
        token.table += stays * static_cast<std::ptrdiff_t>(stride_);
        token.at = token.table + start + stays * (end - size - start);
        token.groups -= static_cast<int>(1 - stays) * cost_[start];
      }
      bisect(some, size, 1);
      for (int t = 0; t < count; ++t) {
        picks[(first + t) * k + j - 1] = some[t].last = static_cast<int32_t>(some[t].at - some[t].table);
      }
    }
    for (int t = first; t < first + count; ++t) std::ranges::copy(always_, picks.data() + (t * k + free_picks));
  }
}

}  // namespace moecarlo
