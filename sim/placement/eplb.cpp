#include <numeric>
#include <queue>

#include "sim/placement/placement.hpp"

// The method of DeepSeek's Expert Parallelism Load Balancer (github.com/deepseek-ai/EPLB, 2025).
namespace moecarlo {
namespace {

/// Takes copies heaviest first, each to the lightest bin with room. Returns the bins' contents one after another.
Placement pack(std::span<const double> loads, std::span<const int> copies, int bins) {
  const auto items = heaviest_first(loads, copies);
  const int size = static_cast<int>(items.size()) / bins;
  using Bin = std::pair<double, int>;
  std::priority_queue<Bin, std::vector<Bin>, std::greater<>> lightest;
  for (int bin = 0; bin < bins; ++bin) lightest.emplace(0, bin);
  std::vector<int> held(bins);
  Placement packed(items.size());
  for (const int32_t item : items) {
    const auto [load, bin] = lightest.top();
    lightest.pop();
    packed[bin * size + held[bin]] = item;
    if (++held[bin] < size) lightest.emplace(load + loads[item] / copies[item], bin);
  }
  return packed;
}

Placement balance(std::span<const double> loads, int slots, int gpus) {
  return pack(loads, replicate(loads, std::vector<int>(loads.size(), 1), slots, slots), gpus);
}

}  // namespace

Placement place_eplb(const PlanInput& input) {
  return balance(input.loads, input.cluster.slots, input.cluster.gpus);
}

Placement place_eplb_hierarchical(const PlanInput& input) {
  const int nodes = static_cast<int>(divide_up(input.cluster.gpus, input.cluster.gpus_per_node));
  const int groups = input.router.groups;
  const int size = input.router.group_size();
  std::vector<double> group_loads(groups);
  for (int expert = 0; expert < input.router.experts; ++expert) group_loads[expert / size] += input.loads[expert];
  const Placement packed_groups = pack(group_loads, std::vector<int>(groups, 1), nodes);

  Placement placement;
  for (int node = 0; node < nodes; ++node) {
    std::vector<int32_t> members;
    std::vector<double> loads;
    for (int i = 0; i < input.router.experts / nodes; ++i) {
      members.push_back(packed_groups[node * (groups / nodes) + i / size] * size + i % size);
      loads.push_back(input.loads[members.back()]);
    }
    for (const int32_t member : balance(loads, input.cluster.slots / nodes, input.cluster.gpus / nodes)) {
      placement.push_back(members[member]);
    }
  }
  return placement;
}

}  // namespace moecarlo
