#include <doctest/doctest.h>

#include <numeric>

#include "sim/dispatch/shares.hpp"
#include "sim/named.hpp"
#include "sim/placement/placement.hpp"

namespace moecarlo::test {
namespace {

double time_of_split(const SlotLayout& layout, const GroupTime& time, const std::vector<int>& by_slot) {
  double slowest = 0;
  for (int gpu = 0; gpu < layout.cluster.gpus; ++gpu) {
    const auto own =
        std::span(by_slot).subspan(gpu * layout.cluster.slots_per_gpu(), layout.cluster.slots_per_gpu());
    const auto active = static_cast<double>(std::ssize(own) - std::ranges::count(own, 0));
    slowest = std::max(slowest, time.of(gpu, std::accumulate(own.begin(), own.end(), 0), active));
  }
  return slowest;
}

/// Tries every split of what is `left` over the copies from `index` on.
double least_time_of_all(const SlotLayout& layout, const GroupTime& time, std::vector<int>& left,
                         std::vector<int>& by_slot, size_t index) {
  if (index == layout.copies.size()) return time_of_split(layout, time, by_slot);
  const int slot = layout.copies[index];
  const int expert = layout.placement[slot];
  const int all = left[expert];
  double least = INFINITY;
  for (int given = slot == layout.copies_of(expert).back() ? all : 0; given <= all; ++given) {
    by_slot[slot] = given;
    left[expert] = all - given;
    least = std::min(least, least_time_of_all(layout, time, left, by_slot, index + 1));
  }
  left[expert] = all;
  return least;
}

}  // namespace

TEST_CASE("least_time loses no visit, and is within 3% of brute force") {
  constexpr int kCases = 100;
  constexpr int kSteps = 8;
  Stream stream(StreamKey{6});
  double ratios = 0;
  for (int trial = 0; trial < kCases; ++trial) {
    const int gpus = 2 + stream.below(3);
    const Cluster cluster{gpus, gpus * (2 + stream.below(2))};
    const int experts = std::max(1, cluster.slots - 1 - stream.below(4));
    std::vector<double> loads(experts);
    for (double& load : loads) load = std::exp(3 * stream.uniform());
    const SlotLayout layout(cluster, experts, place_eplb({{experts, 1}, cluster, loads, {}}));
    GroupTime time{{.active_slot = std::exp(4 * stream.uniform()),
                    .visit_memory = 0.1,
                    .blend = static_cast<Blend>(trial % 3)}};
    for (int gpu = 0; trial % 2 == 1 && gpu < gpus; ++gpu) time.speeds.by_gpu.push_back(0.6 + stream.uniform());
    std::vector<Counts> rows(layout.rows());
    for (int cell = 0; cell < experts * kSteps; ++cell)
      rows[cell / kSteps][cell % kSteps] = stream.below(2 + static_cast<int>(loads[cell / kSteps]));
    LaneStreams streams(StreamKey{1}, std::vector<int64_t>(kSteps));
    find_named(dispatch_rules(), "least_time").split(layout, time, streams, rows.data());
    double found = 0;
    double least = 0;
    for (int lane = 0; lane < kSteps; ++lane) {
      std::vector<int> by_slot(cluster.slots);
      std::vector<int> counts(experts);
      for (int slot = 0; slot < cluster.slots; ++slot)
        counts[layout.placement[slot]] += by_slot[slot] = rows[layout.slot_rows[slot]][lane];
      for (int expert = 0; expert < experts; ++expert) REQUIRE(counts[expert] == rows[expert][lane]);
      REQUIRE(std::ranges::min(by_slot) >= 0);
      found += time_of_split(layout, time, by_slot);
      least += least_time_of_all(layout, time, counts, by_slot, 0);
    }
    CAPTURE(trial);
    CHECK(found <= 1.03 * least);
    ratios += found / least;
  }
  CHECK(ratios / kCases < 1.002);
}

TEST_CASE("SGLang's shares, summed by node, are those of its rule for each GPU") {
  Stream stream(StreamKey{7});
  const DispatchRule& rule = find_named(dispatch_rules(), "sglang_dynamic");
  for (int trial = 0; trial < 200; ++trial) {
    const int gpus = 2 + stream.below(20);
    const Cluster cluster{gpus, 2 * gpus, 1 + stream.below(8)};
    auto batches = std::make_shared<std::vector<Batch>>(gpus);
    for (Batch& batch : *batches) batch.tokens = 1 + stream.below(9);
    const Demand demand{gpus, {}, 0, batches};
    std::vector<int32_t> slots{0};
    for (int slot = 1; slot < cluster.slots; ++slot) {
      if (stream.below(4) == 0 || slot == gpus) slots.push_back(slot);
    }
    std::vector<int32_t> copy(gpus);
    rule.by_source(cluster, slots, copy);
    const Shares shares = ShareModel(rule, cluster, demand).of(slots);
    for (int i = 0; i < std::ssize(slots); ++i) {
      double tokens = 0;
      for (int gpu = 0; gpu < gpus; ++gpu)
        tokens += (*batches)[gpu].tokens * (copy[gpu] == i         ? 1
                                            : copy[gpu] == kNoCopy ? 1.0 / static_cast<double>(slots.size())
                                                                   : 0);
      CHECK(shares.by_copy[i] == doctest::Approx(tokens / demand.tokens()));
    }
  }
}

}  // namespace moecarlo::test
