#include "analysis/planning/ranking.hpp"

#include <algorithm>

namespace moecarlo {

std::vector<Ranked> rank(std::span<const Candidate> candidates) {
  // Rounded to single precision, so that the order of a sum cannot break a tie.
  const auto merit = [&](const Ranked& one) {
    const Candidate& candidate = candidates[one.index];
    return std::pair(static_cast<float>(candidate.throughput), static_cast<float>(candidate.speed));
  };
  std::vector<Ranked> order(candidates.size());
  for (size_t i = 0; i < order.size(); ++i) order[i].index = i;
  std::ranges::stable_sort(order, std::greater<>(), merit);
  const Ranked* front = nullptr;
  for (Ranked& one : order) {
    one.pareto = front == nullptr || merit(one).second > merit(*front).second || merit(one) == merit(*front);
    if (one.pareto) front = &one;
  }
  std::ranges::stable_sort(order, std::less<>(), [&](const Ranked& one) {
    return std::pair(-merit(one).first, candidates[one.index].gpus);
  });
  return order;
}

}  // namespace moecarlo
