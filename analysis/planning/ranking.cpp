#include "analysis/planning/ranking.hpp"

#include <cmath>
#include <tuple>

#include "analysis/roofline.hpp"

namespace moecarlo {

bool Memory::fits(double requests) const { return free_gb >= 0 && !(requests > max_requests()); }

double Memory::max_requests() const {
  if (free_gb < 0) return 0;
  return kv_gb_per_request > 0 ? std::floor(free_gb / kv_gb_per_request) : kUnknown;
}

std::pair<size_t, size_t> bracket(std::span<const double> requests, double at) {
  const auto next = static_cast<size_t>(std::ranges::lower_bound(requests, at) - requests.begin());
  if (next == 0 || requests.size() == 1) return {0, 1};
  if (next < requests.size() && requests[next] == at) return {next, 1};
  return {std::min(next, requests.size() - 1) - 1, 2};
}

double interpolate(std::span<const Knot> knots, double at) {
  const Knot& low = knots.front();
  const Knot& high = knots.back();
  if (knots.size() == 1) return low.value;
  const double value = low.value + (high.value - low.value) * (at - low.requests) / (high.requests - low.requests);
  return at > high.requests ? std::max(value, high.value) : value;
}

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
