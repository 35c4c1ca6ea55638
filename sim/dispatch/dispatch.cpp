#include "sim/dispatch/dispatch.hpp"

#include "sim/simd/kernels.hpp"

namespace moecarlo {
namespace {

void split_randomly(const Layout& layout, LaneStreams& streams, Counts* rows) {
  static const Chance even(1, 1);
  for (const int expert : layout.replicated) {
    const int copies = static_cast<int>(layout.copies_of(expert).size());
    Counts* copy = rows + layout.first_row(expert);
    Counts& left = copy[copies - 1];
    left = rows[expert];
    for (int i = 0; i + 1 < copies; ++i) {
      draw_binomials(streams, left, i + 2 == copies ? even : Chance(1, copies - i - 1), left[0], copy[i]);
      for (int lane = 0; lane < streams.width; ++lane) left[lane] -= copy[i][lane];
    }
  }
}

void split_in_turn(const Layout& layout, LaneStreams& streams, Counts* rows) {
  LaneArray<uint32_t> bits;
  Counts each;
  Counts extra;
  Counts place;  // the copy's place in the turn
  for (const int expert : layout.replicated) {
    const int copies = static_cast<int>(layout.copies_of(expert).size());
    draw_bits(streams, bits);
    for (int lane = 0; lane < streams.width; ++lane) {
      each[lane] = rows[expert][lane] / copies;
      extra[lane] = rows[expert][lane] % copies;
      place[lane] = static_cast<int32_t>(uint64_t{bits[lane]} * copies >> 32U);
    }
    for (Counts& copy : std::span(rows + layout.first_row(expert), copies)) {
      for (int lane = 0; lane < streams.width; ++lane) {
        copy[lane] = each[lane] + (place[lane] < extra[lane] ? 1 : 0);
        place[lane] = place[lane] + 1 == copies ? 0 : place[lane] + 1;
      }
    }
  }
}

uint64_t deepseek_turn(int gpu, int token) { return gpu + uint64_t{23333} * token; }
uint64_t vllm_turn(int /*gpu*/, int token) { return uint32_t{static_cast<uint32_t>(token) * 2654435769U}; }
void ascend_copy(const Cluster& cluster, int /*expert*/, std::span<const int32_t> slots, std::span<int32_t> copy) {
  for (int gpu = 0; gpu < cluster.gpus; ++gpu) copy[gpu] = gpu % static_cast<int>(slots.size());
}

/// The first copy on the source GPU, else the first on its node if other nodes hold some too, else the next in
/// turn.
void nearest_copy(const Cluster& cluster, int expert, std::span<const int32_t> slots, std::span<int32_t> copy) {
  const int copies = static_cast<int>(slots.size());
  const auto node_of = [&](int slot) { return cluster.gpu_of(slot) / cluster.gpus_per_node; };
  std::ranges::fill(copy, -1);
  for (int i = copies - 1; i >= 0 && node_of(slots.front()) != node_of(slots.back()); --i) {
    const int first = node_of(slots[i]) * cluster.gpus_per_node;
    std::ranges::fill(copy.subspan(first, std::min(cluster.gpus_per_node, cluster.gpus - first)), i);
  }
  for (int i = copies - 1; i >= 0; --i) copy[cluster.gpu_of(slots[i])] = i;
  int next = expert % copies;
  for (int32_t& chosen : copy) {
    if (chosen >= 0) continue;
    chosen = next;
    next = next + 1 == copies ? 0 : next + 1;
  }
}

constexpr std::array<DispatchRule, 7> kRules{{
    {.name = "random", .split = split_randomly},
    {.name = "round_robin", .split = split_in_turn, .evens_out = true},
    {.name = "deepseek", .turn = deepseek_turn},
    {.name = "vllm", .turn = vllm_turn},
    {.name = "sglang_static", .by_source = nearest_copy},
    {.name = "ascend", .by_source = ascend_copy},
    {.name = "optimal", .split = split_optimally, .evens_out = true, .rebalances = true},
}};

}  // namespace

std::span<const DispatchRule> dispatch_rules() { return kRules; }

std::vector<double> expected_shares(const DispatchRule& rule, const Cluster& cluster, int tokens_per_gpu,
                                    int expert, std::span<const int32_t> slots) {
  std::vector<double> shares(slots.size(), rule.by_origin() ? 0 : 1.0 / static_cast<double>(slots.size()));
  if (rule.by_source != nullptr) {
    std::vector<int32_t> copy(cluster.gpus);
    rule.by_source(cluster, expert, slots, copy);
    for (const int32_t chosen : copy) shares[chosen] += 1.0 / cluster.gpus;
  } else if (rule.turn != nullptr) {
    const int tokens = std::min(tokens_per_gpu, 1024);  // enough to show any bias
    for (int gpu = 0; gpu < cluster.gpus; ++gpu) {
      for (int token = 0; token < tokens; ++token) {
        shares[rule.turn(gpu, token) % slots.size()] += 1.0 / (cluster.gpus * tokens);
      }
    }
  }
  return shares;
}

}  // namespace moecarlo
