#include "sim/dispatch/slot_layout.hpp"

#include <numeric>

namespace moecarlo {

bool is_placement(const Placement& slots, int experts) {
  std::vector<bool> held(experts);
  for (const int32_t expert : slots) {
    if (expert < 0 || expert >= experts) return false;
    held[expert] = true;
  }
  return std::find(held.begin(), held.end(), false) == held.end();
}

SlotLayout::SlotLayout(const Cluster& on, int experts, Placement slots)
    : cluster(on), placement(std::move(slots)), first_copy(experts + 1), copies(on.slots), slot_rows(on.slots) {
  for (const int32_t expert : placement) {
    if (++first_copy[expert + 1] == 2) replicated.push_back(expert);
  }
  std::ranges::sort(replicated);
  std::partial_sum(first_copy.begin(), first_copy.end(), first_copy.begin());
  std::vector<int32_t> next = first_copy;
  for (int slot = 0; slot < cluster.slots; ++slot) {
    const int expert = placement[slot];
    slot_rows[slot] = copies_of(expert).size() == 1 ? expert : experts + next[expert];
    copies[next[expert]++] = slot;
  }
}

double SlotLayout::planned_max_over_mean(std::span<const double> loads) const {
  std::vector<double> gpu_loads(cluster.gpus);
  for (int slot = 0; slot < cluster.slots; ++slot) {
    const int expert = placement[slot];
    gpu_loads[cluster.gpu_of(slot)] += loads[expert] / static_cast<double>(copies_of(expert).size());
  }
  const double total = std::accumulate(gpu_loads.begin(), gpu_loads.end(), 0.0);
  return total > 0 ? std::ranges::max(gpu_loads) * cluster.gpus / total : 1;
}

}  // namespace moecarlo
