#include "analysis/planning/ranking.hpp"

#include <algorithm>

#include "analysis/unknown.hpp"

namespace moecarlo {

float merit(double gpu_tokens_per_s, double moe_us_per_token, double max_over_mean) {
  if (is_known(gpu_tokens_per_s)) return static_cast<float>(gpu_tokens_per_s);
  return static_cast<float>(is_known(moe_us_per_token) ? -moe_us_per_token : -max_over_mean);
}

std::vector<Ranked> rank(std::span<const Candidate> candidates) {
  const auto both = [&](const Ranked& one) {
    return std::pair(candidates[one.index].merit, candidates[one.index].speed);
  };
  std::vector<Ranked> order(candidates.size());
  for (size_t i = 0; i < order.size(); ++i) order[i].index = i;
  std::ranges::stable_sort(order, std::greater<>(), both);
  const Ranked* front = nullptr;
  for (Ranked& one : order) {
    one.pareto = front == nullptr || both(one).second > both(*front).second || both(one) == both(*front);
    if (one.pareto) front = &one;
  }
  std::ranges::stable_sort(order, std::less<>(), [&](const Ranked& one) {
    return std::pair(-both(one).first, candidates[one.index].gpus);
  });
  return order;
}

}  // namespace moecarlo
