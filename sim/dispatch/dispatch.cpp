#include "sim/dispatch/dispatch.hpp"

#include <numeric>

#include "sim/simd/kernels.hpp"

namespace moecarlo {
namespace {

void split_randomly(const SlotLayout& layout, const GroupTime& /*time*/, LaneStreams& streams, Counts* rows) {
  for (const int expert : layout.replicated) {
    const std::span copies(rows + layout.first_row(expert), layout.copies_of(expert).size());
    std::ranges::fill(copies, Counts{});
    add_randomly(streams, rows[expert], rows[expert][0], copies);
  }
}

void split_in_turn(const SlotLayout& layout, const GroupTime& /*time*/, LaneStreams& streams, Counts* rows) {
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
void ascend_copy(const Cluster& cluster, std::span<const int32_t> slots, std::span<int32_t> copy) {
  for (int gpu = 0; gpu < cluster.gpus; ++gpu) copy[gpu] = gpu % static_cast<int>(slots.size());
}

/// The first copy on the source GPU, else the first on its node if other nodes hold some too.
void nearest_copy(const Cluster& cluster, std::span<const int32_t> slots, std::span<int32_t> copy) {
  const int copies = static_cast<int>(slots.size());
  const auto node_of = [&](int slot) { return cluster.gpu_of(slot) / cluster.gpus_per_node; };
  std::ranges::fill(copy, kNoCopy);
  const bool several_nodes = node_of(slots.front()) != node_of(slots.back());
  for (int i = copies - 1; i >= 0 && several_nodes; --i) {
    const int first = node_of(slots[i]) * cluster.gpus_per_node;
    std::ranges::fill(copy.subspan(first, std::min(cluster.gpus_per_node, cluster.gpus - first)), i);
  }
  for (int i = copies - 1; i >= 0; --i) copy[cluster.gpu_of(slots[i])] = i;
}

// SGLang's ranks share one table after its own EPLB, where `dynamic` has no liking for near copies. With a loaded
// map each rank narrows the copies to its nearest, and shuffles for itself.
constexpr DispatchRule kSglangStaticOnOwnPlan{.name = "sglang_static",
                                              .by_source = nearest_copy,
                                              .goes_by_node = true,
                                              .far_sources = FarSources::kDealtEvenly};
constexpr DispatchRule kSglangDynamicOnOwnPlan{.name = "sglang_dynamic", .split = split_randomly};

constexpr std::array<DispatchRule, 9> kRules{{
    {.name = "random", .split = split_randomly},
    {.name = "round_robin", .split = split_in_turn, .evens_out = true},
    {.name = "deepseek", .turn = deepseek_turn},
    {.name = "vllm", .turn = vllm_turn},
    {.name = "sglang_static",
     .by_source = nearest_copy,
     .goes_by_node = true,
     .far_sources = FarSources::kDrawnOnce,
     .on_own_plan = &kSglangStaticOnOwnPlan},
    {.name = "sglang_dynamic",
     .by_source = nearest_copy,
     .goes_by_node = true,
     .on_own_plan = &kSglangDynamicOnOwnPlan},
    {.name = "ascend", .by_source = ascend_copy, .forbids_twins = true},
    {.name = "optimal", .split = split_optimally, .evens_out = true, .rebalances = true},
    {.name = "least_time", .split = split_in_least_time, .evens_out = true, .rebalances = true, .knows_time = true},
}};

void shuffle(std::span<int32_t> values, Stream& stream) {
  for (int i = 1; i < std::ssize(values); ++i) std::swap(values[i], values[stream.below(i + 1)]);
}

}  // namespace

std::span<const DispatchRule> dispatch_rules() { return kRules; }

void deal_copies(const DispatchRule& rule, int copies, Stream& stream, std::span<int32_t> copy) {
  if (!rule.deals()) return;
  std::vector<int32_t> hand(std::ranges::count(copy, kNoCopy));
  if (rule.far_sources == FarSources::kDrawnOnce) {
    for (int32_t& chosen : hand) chosen = stream.below(copies);
  } else {
    std::vector<int32_t> turn(copies);
    std::iota(turn.begin(), turn.end(), 0);
    shuffle(turn, stream);
    for (size_t i = 0; i < hand.size(); ++i) hand[i] = turn[i % copies];
    shuffle(hand, stream);
  }
  auto next = hand.begin();
  for (int32_t& chosen : copy) {
    if (chosen == kNoCopy) chosen = *next++;
  }
}

}  // namespace moecarlo
