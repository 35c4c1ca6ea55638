#include <numeric>

#include "sim/dispatch/dispatch.hpp"

namespace moecarlo {
namespace {

/// Lowers the peak by augmenting paths. It starts from the even split, with a bound on the peak of the mean load.
/// A GPU above the bound passes visits, breadth first through experts that it shares, to GPUs below it. If it can
/// reach none, every visit on the GPUs that it did reach is confined to them, so their mean load is a new bound.
/// The final peak equals a bound, and is therefore the least.
class FlowSolver {
 public:
  explicit FlowSolver(const SlotLayout& layout)
      : first_on_gpu_(layout.cluster.gpus + 1),
        load_(layout.cluster.gpus),
        gpu_seen_(layout.cluster.gpus),
        arrival_(layout.cluster.gpus),
        queue_(layout.cluster.gpus),
        expert_seen_(layout.replicated.size()) {
    for (int shared = 0; shared < std::ssize(layout.replicated); ++shared) {
      const int expert = layout.replicated[shared];
      const auto slots = layout.copies_of(expert);
      const int first = static_cast<int>(copies_.size());
      const int count = static_cast<int>(slots.size());
      for (int i = 0; i < count; ++i) {
        copies_.push_back(
            {layout.cluster.gpu_of(slots[i]), shared, first, first + count, layout.first_row(expert) + i});
        ++first_on_gpu_[copies_.back().gpu + 1];
      }
    }
    std::partial_sum(first_on_gpu_.begin(), first_on_gpu_.end(), first_on_gpu_.begin());
    on_gpu_.resize(copies_.size());
    visits_.resize(copies_.size());
    std::vector<int> next = first_on_gpu_;
    for (int copy = 0; copy < std::ssize(copies_); ++copy) on_gpu_[next[copies_[copy].gpu]++] = copy;
  }

  /// Improves the split in one lane, given each GPU's load under it.
  void solve(int lane, std::span<const Counts> gpu_loads, Counts* rows) {
    for (size_t gpu = 0; gpu < load_.size(); ++gpu) load_[gpu] = gpu_loads[gpu][lane];
    for (size_t copy = 0; copy < copies_.size(); ++copy) visits_[copy] = rows[copies_[copy].row][lane];
    bound_ =
        static_cast<int32_t>(divide_up(std::accumulate(load_.begin(), load_.end(), int64_t{0}), std::ssize(load_)));
    const int heaviest = static_cast<int>(std::ranges::max_element(load_) - load_.begin());
    while (load_[heaviest] > bound_) relieve(heaviest);
    for (int gpu = 0; gpu < std::ssize(load_); ++gpu) {
      while (load_[gpu] > bound_) relieve(gpu);
    }
    for (size_t copy = 0; copy < copies_.size(); ++copy) rows[copies_[copy].row][lane] = visits_[copy];
  }

 private:
  struct Copy {
    int gpu;
    int expert;  ///< among the replicated ones
    int first_sibling;
    int end_sibling;
    int row;
  };
  struct Hop {
    int from;
    int to;
  };

  void relieve(int source) {
    gpu_seen_[source] = ++search_;
    queue_[0] = source;
    int reached = 1;
    bool moved = false;
    for (int head = 0; head < reached; ++head) {
      for (int at = first_on_gpu_[queue_[head]]; at < first_on_gpu_[queue_[head] + 1]; ++at) {
        const int from = on_gpu_[at];
        const Copy& copy = copies_[from];
        if (visits_[from] == 0 || expert_seen_[copy.expert] == search_) continue;
        expert_seen_[copy.expert] = search_;
        for (int to = copy.first_sibling; to < copy.end_sibling; ++to) {
          const int gpu = copies_[to].gpu;
          if (gpu_seen_[gpu] == search_) continue;
          gpu_seen_[gpu] = search_;
          arrival_[gpu] = {from, to};
          queue_[reached++] = gpu;
          if (load_[gpu] >= bound_) continue;
          moved = true;
          if (!push(source, gpu)) return;
        }
      }
    }
    if (moved) return;
    int64_t confined = 0;
    for (int i = 0; i < reached; ++i) confined += load_[queue_[i]];
    bound_ = static_cast<int32_t>(divide_up(confined, reached));
  }

  /// Moves what the path allows. Returns whether the search can go on: the source has more, and no hop ran dry.
  bool push(int source, int sink) {
    const int32_t wanted = std::min(load_[source] - bound_, bound_ - load_[sink]);
    int32_t amount = wanted;
    for (int gpu = sink; gpu != source; gpu = copies_[arrival_[gpu].from].gpu) {
      amount = std::min(amount, visits_[arrival_[gpu].from]);
    }
    for (int gpu = sink; gpu != source; gpu = copies_[arrival_[gpu].from].gpu) {
      visits_[arrival_[gpu].from] -= amount;
      visits_[arrival_[gpu].to] += amount;
    }
    load_[source] -= amount;
    load_[sink] += amount;
    return amount == wanted && load_[source] > bound_;
  }

  std::vector<Copy> copies_;
  std::vector<int> first_on_gpu_;
  std::vector<int> on_gpu_;
  std::vector<int32_t> visits_;
  std::vector<int32_t> load_;
  std::vector<int64_t> gpu_seen_;
  std::vector<Hop> arrival_;
  std::vector<int> queue_;
  std::vector<int64_t> expert_seen_;
  int64_t search_ = 0;
  int32_t bound_ = 0;
};

}  // namespace

void split_optimally(const SlotLayout& layout, const GroupTime& /*time*/, LaneStreams& streams, Counts* rows) {
  for (const int expert : layout.replicated) {
    const int copies = static_cast<int>(layout.copies_of(expert).size());
    for (int lane = 0; lane < streams.width; ++lane) {
      const int each = rows[expert][lane] / copies;
      const int extra = rows[expert][lane] % copies;
      for (int i = 0; i < copies; ++i) rows[layout.first_row(expert) + i][lane] = each + (i < extra ? 1 : 0);
    }
  }
  std::vector<Counts> gpu_loads(layout.cluster.gpus);
  for (int slot = 0; slot < layout.cluster.slots; ++slot) {
    Counts& load = gpu_loads[layout.cluster.gpu_of(slot)];
    for (int lane = 0; lane < streams.width; ++lane) load[lane] += rows[layout.slot_rows[slot]][lane];
  }
  FlowSolver solver(layout);
  for (int lane = 0; lane < streams.used; ++lane) solver.solve(lane, gpu_loads, rows);
}

}  // namespace moecarlo
