#include "sim/dispatch/dispatch.hpp"

#include <numeric>

#include "sim/simd/kernels.hpp"

namespace moecarlo {
namespace {

void split_randomly(const Layout& layout, LaneStreams& streams, Counts* rows) {
  for (const int expert : layout.replicated) {
    const std::span copies(rows + layout.first_row(expert), layout.copies_of(expert).size());
    std::ranges::fill(copies, Counts{});
    add_randomly(streams, rows[expert], rows[expert][0], copies);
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

constexpr std::array<DispatchRule, 8> kRules{{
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
    {.name = "ascend", .by_source = ascend_copy},
    {.name = "optimal", .split = split_optimally, .evens_out = true, .rebalances = true},
}};

void shuffle(std::span<int32_t> values, Stream& stream) {
  for (int i = 1; i < std::ssize(values); ++i) std::swap(values[i], values[stream.below(i + 1)]);
}

void expect_by_source(const DispatchRule& rule, const Cluster& cluster, std::span<const int32_t> slots,
                      Shares& shares) {
  thread_local std::vector<int32_t> copy;
  copy.resize(cluster.gpus);
  rule.by_source(cluster, slots, copy);
  int far = 0;
  for (const int32_t chosen : copy) {
    if (chosen == kNoCopy) {
      ++far;
    } else {
      shares.by_copy[chosen] += 1.0 / cluster.gpus;
    }
  }
  const int copies = static_cast<int>(slots.size());
  for (double& share : shares.by_copy) share += static_cast<double>(far) / copies / cluster.gpus;
  // A copy's far sources are binomial if each draws. In an even deal only the last, unfinished round is random.
  const int last_round = far % copies;
  const double spread = rule.far_sources == FarSources::kDrawnOnce     ? far * (copies - 1)
                        : rule.far_sources == FarSources::kDealtEvenly ? last_round * (copies - last_round)
                                                                       : 0;
  const double cells = static_cast<double>(copies) * cluster.gpus;
  shares.deal_variance = spread / (cells * cells);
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

void expect_shares(const DispatchRule& rule, const Cluster& cluster, int tokens_per_gpu,
                   std::span<const int32_t> slots, Shares& shares) {
  shares.by_copy.assign(slots.size(), rule.by_origin() ? 0 : 1.0 / static_cast<double>(slots.size()));
  shares.deal_variance = 0;
  if (rule.by_source != nullptr) expect_by_source(rule, cluster, slots, shares);
  if (rule.turn == nullptr) return;
  constexpr int kTokensThatShowAnyBias = 1024;
  const int tokens = std::min(tokens_per_gpu, kTokensThatShowAnyBias);
  for (int gpu = 0; gpu < cluster.gpus; ++gpu) {
    for (int token = 0; token < tokens; ++token)
      shares.by_copy[rule.turn(gpu, token) % slots.size()] += 1.0 / (cluster.gpus * tokens);
  }
}

}  // namespace moecarlo
