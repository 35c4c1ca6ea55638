#include "sim/placement/placement.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <numeric>
#include <set>

#include "sim/named.hpp"
#include "sim/placement/moves.hpp"

namespace moecarlo::test {
namespace {

PlanInput input_of(const std::vector<double>& loads, int slots, int gpus) {
  return {{static_cast<int>(loads.size()), 1},    {gpus, slots}, loads, {}, {gpus, {100'000, 100'000}},
          &find_named(dispatch_rules(), "random")};
}

double peak(const PlanInput& input, const Placement& placement) {
  return SlotLayout(input.cluster, input.router.experts, placement).planned_max_over_mean(input.loads) *
         std::accumulate(input.loads.begin(), input.loads.end(), 0.0) / input.cluster.gpus;
}

std::vector<std::multiset<int>> contents(const Placement& placement, int gpus) {
  std::vector<std::multiset<int>> held(gpus);
  for (size_t slot = 0; slot < placement.size(); ++slot)
    held[slot * gpus / placement.size()].insert(placement[slot]);
  return held;
}

bool has_twins(const Placement& placement, int gpus) {
  return std::ranges::any_of(contents(placement, gpus),
                             [](const auto& held) { return std::ranges::adjacent_find(held) != held.end(); });
}

/// From loads as [step, expert].
Placement by_step_peak(const std::vector<std::vector<float>>& steps, int slots, int gpus) {
  const std::vector<double> totals(steps[0].size());
  std::vector<float> by_expert;
  for (size_t expert = 0; expert < totals.size(); ++expert) {
    for (const auto& step : steps) by_expert.push_back(step[expert]);
  }
  PlanInput input = input_of(totals, slots, gpus);
  input.step_loads = by_expert;
  return place_step_peak(input);
}

}  // namespace

TEST_CASE("the slot total is rounded up to a multiple of the GPUs") {
  CHECK(slot_total(384, 8, 32, 0) == 416);
  CHECK(slot_total(384, 64, 32, 0) == 448);
  CHECK(slot_total(128, 8, 32, 0) == 160);
  CHECK(slot_total(128, 64, 32, 0) == 192);
  CHECK(slot_total(384, 2, 0, 4) == 392);
}

TEST_CASE("linear and round_robin") {
  const std::vector<double> loads(4);
  CHECK(place_linear(input_of(loads, 6, 2)) == Placement{0, 1, 2, 3, 0, 1});
  CHECK(place_round_robin(input_of(loads, 6, 2)) == Placement{0, 2, 1, 1, 3, 0});
  CHECK(place_round_robin(input_of(loads, 6, 3)) == Placement{0, 3, 1, 0, 2, 1});
}

TEST_CASE("EPLB's own example") {
  const std::vector<double> loads{90, 132, 40, 61, 104, 165, 39, 4, 73, 56, 183, 86};
  PlanInput input = input_of(loads, 16, 8);
  CHECK(peak(input, place_eplb(input)) == doctest::Approx(138.5));
  input.router.groups = 4;
  input.cluster.gpus_per_node = 4;
  CHECK(peak(input, place_eplb_hierarchical(input)) == doctest::Approx(156));
}

TEST_CASE("step_peak looks at each step") {
  using Held = std::vector<std::multiset<int>>;
  CHECK(contents(by_step_peak({{48, 6, 10, 4, 24, 4}, {40, 8, 12, 6, 28, 6}}, 8, 2), 2) ==
        Held{{0, 4, 2, 5}, {0, 4, 1, 3}});
  CHECK(contents(by_step_peak({{10, 10, 0, 0}, {0, 0, 10, 10}}, 4, 2), 2) == Held{{0, 2}, {1, 3}});
  CHECK(std::ranges::count(by_step_peak({{10, 0}, {10, 18}}, 3, 3), 1) == 2);
}

TEST_CASE("refined finds the best peak where EPLB falls short") {
  const auto compare = [](const std::vector<double>& loads, int slots, int gpus, double eplb, double best) {
    for (const int tokens : {4096, 1'000'000}) {
      PlanInput input = input_of(loads, slots, gpus);
      input.demand.batch = {tokens, tokens};
      CHECK(peak(input, place_eplb(input)) == doctest::Approx(eplb));
      CHECK(peak(input, place_refined(input)) == doctest::Approx(best));
    }
  };
  compare({90, 10, 10, 10}, 6, 2, 70, 60);
  compare({8, 7, 6, 5, 4, 1}, 6, 2, 17, 16);
  compare({600, 560, 120, 120, 20, 10, 10, 10}, 16, 8, 232, 590.0 / 3);
}

TEST_CASE("refined copes with a dead end for greedy packing, and with equal loads") {
  for (const std::vector<double>& loads :
       {std::vector<double>{100, 80, 20, 20, 10, 10, 10, 10}, std::vector<double>(8, 5)}) {
    const PlanInput input = input_of(loads, 12, 4);
    const Placement placement = place_refined(input);
    CHECK_FALSE(has_twins(placement, 4));
    CHECK(peak(input, placement) <= peak(input, place_eplb(input)) + 1e-9);
  }
}

TEST_CASE(
    "every policy gives every expert a slot, and for an engine that forbids it no search shares a GPU unless it "
    "must") {
  Stream stream(StreamKey{5});
  for (int trial = 0; trial < 70; ++trial) {
    std::vector<double> loads(1 + stream.below(20));
    for (double& load : loads) load = stream.below(4) == 0 ? 0 : std::floor(std::exp(6 * stream.uniform()));
    const int gpus = 1 + stream.below(12);
    PlanInput input =
        input_of(loads, static_cast<int>(slot_total(std::ssize(loads), gpus, stream.below(30), 0)), gpus);
    const std::vector<float> one_step(loads.begin(), loads.end());
    input.step_loads = one_step;
    input.cluster.gpus_per_node = 16;
    input.dispatch = &dispatch_rules()[trial % dispatch_rules().size()];
    input.demand.batch = {1 + stream.below(300), 1};
    input.time = {{.active_slot = 50, .visit_memory = 0.1}};
    input.hurried = true;
    for (const PlacementPolicy& policy : placement_policies()) {
      if (policy.place == nullptr) continue;
      const Placement placement = policy.place(input);
      CHECK(std::ssize(placement) == input.cluster.slots);
      CHECK(std::set(placement.begin(), placement.end()).size() == loads.size());
      if (policy.knows_dispatch && input.dispatch->forbids_twins)
        CHECK(has_twins(placement, gpus) == (input.cluster.slots_per_gpu() > std::ssize(loads)));
    }
  }
}

TEST_CASE("a new plan is renumbered to keep experts where they are") {
  const Cluster cluster{4, 8, 2};
  const Placement before{0, 1, 2, 3, 4, 5, 6, 7};
  CHECK(align_with(cluster, before, {7, 6, 1, 0, 5, 4, 2, 3}, 4) == before);
  const Placement aligned = align_with(cluster, before, {7, 6, 5, 2, 1, 0, 4, 3}, 4);
  CHECK(count_moves(cluster, before, aligned).total == 2);
  CHECK(count_moves(cluster, before, aligned).most == 1);
  // Nodes stay whole: the GPUs that hold {6, 7} and {0, 1} share one.
  const Placement by_node = align_with(cluster, before, {7, 6, 1, 0, 5, 4, 2, 3}, 2);
  CHECK((std::ranges::find(by_node, 7) - by_node.begin()) / 4 ==
        (std::ranges::find(by_node, 0) - by_node.begin()) / 4);
}

}  // namespace moecarlo::test
