#include "sim/placement/placement.hpp"

#include <numeric>
#include <queue>

#include "sim/routing/routing.hpp"

namespace moecarlo {
namespace {

constexpr std::array<PlacementPolicy, 8> kPolicies{{
    {.name = "linear", .place = place_linear},
    {.name = "round_robin", .place = place_round_robin},
    {.name = "eplb", .place = place_eplb, .follows_load = true, .runs_in_engine = true},
    {.name = "eplb_hierarchical",
     .place = place_eplb_hierarchical,
     .follows_load = true,
     .by_node = true,
     .runs_in_engine = true},
    {.name = "step_peak", .place = place_step_peak, .follows_load = true, .needs_steps = true},
    {.name = "refined", .place = place_refined, .follows_load = true, .knows_dispatch = true},
    {.name = "fastest", .place = place_fastest, .follows_load = true, .knows_dispatch = true, .knows_time = true},
    {.name = "file"},
}};

}  // namespace

std::span<const PlacementPolicy> placement_policies() { return kPolicies; }

Placement place_linear(const PlanInput& input) {
  Placement placement(input.cluster.slots);
  for (int slot = 0; slot < input.cluster.slots; ++slot) placement[slot] = slot % input.router.experts;
  return placement;
}

Placement place_round_robin(const PlanInput& input) {
  const int experts = input.router.experts;
  const int gpus = input.cluster.gpus;
  std::vector<std::vector<int32_t>> contents(gpus);
  for (int i = 0; i < input.cluster.slots; ++i) {
    contents[(i + (experts % gpus == 0 ? i / experts : 0)) % gpus].push_back(i % experts);
  }
  return flatten(contents);
}

std::vector<double> planned_popularity(const PlanInput& input) {
  constexpr double kLeastShare = 1e-12;
  const double total = std::accumulate(input.loads.begin(), input.loads.end(), 0.0);
  std::vector<double> loads(input.loads.begin(), input.loads.end());
  for (double& load : loads) load = (total > 0 ? load / total : 0) + kLeastShare;
  return capped_popularity(loads, std::min(input.router.top_k, input.router.experts));
}

std::vector<int> replicate(std::span<const double> loads, std::vector<int> copies, int slots, int most) {
  std::priority_queue<std::pair<double, int>> hottest;  // the index is negated, so that the lowest wins a tie
  const auto offer = [&](int expert) {
    if (copies[expert] < most) hottest.emplace(loads[expert] / copies[expert], -expert);
  };
  for (int expert = 0; expert < std::ssize(loads); ++expert) offer(expert);
  for (int used = std::accumulate(copies.begin(), copies.end(), 0); used < slots; ++used) {
    const int expert = -hottest.top().second;
    hottest.pop();
    ++copies[expert];
    offer(expert);
  }
  return copies;
}

std::vector<int32_t> heaviest_first(std::span<const double> loads, std::span<const int> copies) {
  std::vector<std::pair<double, int>> order;
  order.reserve(loads.size());
  for (int expert = 0; expert < std::ssize(loads); ++expert)
    order.emplace_back(-loads[expert] / copies[expert], expert);
  std::ranges::sort(order);
  std::vector<int32_t> experts;
  for (const auto& [load, expert] : order) experts.insert(experts.end(), copies[expert], expert);
  return experts;
}

Placement flatten(const std::vector<std::vector<int32_t>>& contents) {
  Placement placement;
  for (const auto& experts : contents) placement.insert(placement.end(), experts.begin(), experts.end());
  return placement;
}

}  // namespace moecarlo
