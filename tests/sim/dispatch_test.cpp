#include <doctest/doctest.h>

#include <numeric>

#include "sim/dispatch/by_token.hpp"
#include "sim/dispatch/shares.hpp"
#include "sim/named.hpp"
#include "tests/support/statistics.hpp"

namespace moecarlo::test {
namespace {

LaneStreams all_lanes(uint64_t seed) {
  std::vector<int64_t> steps(kLanes);
  std::iota(steps.begin(), steps.end(), 0);
  return {StreamKey{seed}, steps};
}

/// Tries every split of the experts from `expert` on.
int brute_force_peak(const SlotLayout& layout, const std::vector<int>& counts, int expert, size_t copy, int left,
                     std::vector<int>& loads) {
  if (expert == layout.experts()) return std::ranges::max(loads);
  const auto slots = layout.copies_of(expert);
  const bool last = copy + 1 == slots.size();
  int best = INT32_MAX;
  for (int given = last ? left : 0; given <= left; ++given) {
    loads[layout.cluster.gpu_of(slots[copy])] += given;
    best = std::min(best, last ? brute_force_peak(layout, counts, expert + 1, 0, counts[expert + 1], loads)
                               : brute_force_peak(layout, counts, expert, copy + 1, left - given, loads));
    loads[layout.cluster.gpu_of(slots[copy])] -= given;
  }
  return best;
}

/// The slot that a visit to expert 0 reaches, or -1 if it has yet to draw one.
int slot_reached(const DispatchRule& rule, const SlotLayout& layout, int gpu, int token, uint64_t deal = 0) {
  std::vector<int32_t> visits(layout.rows());
  TokenDispatcher(rule, layout, StreamKey{deal}).add({gpu, token, std::array{0}}, 1, visits);
  const auto slot = std::ranges::find_if(layout.slot_rows, [&](int32_t row) { return visits[row] == 1; });
  return slot == layout.slot_rows.end() ? -1 : static_cast<int>(slot - layout.slot_rows.begin());
}

int slot_reached(std::string_view rule, const SlotLayout& layout, int gpu, int token) {
  return slot_reached(find_named(dispatch_rules(), rule), layout, gpu, token);
}

}  // namespace

TEST_CASE("optimal equals brute force, and no rule loses a visit or beats it") {
  Stream stream(StreamKey{9});
  for (int trial = 0; trial < 15 * kEffort; ++trial) {
    const int experts = 2 + stream.below(5);
    const int gpus = 2 + stream.below(3);
    Placement placement(slot_total(experts, gpus, 1 + stream.below(3), 0));
    for (int slot = 0; slot < std::ssize(placement); ++slot) {
      placement[slot] = slot < experts ? slot : stream.below(experts);
      std::swap(placement[slot], placement[stream.below(slot + 1)]);
    }
    const SlotLayout layout({gpus, static_cast<int>(placement.size())}, experts, placement);
    std::vector<Counts> rows(layout.rows());
    std::array<int, kLanes> best{};
    for (int lane = 0; lane < kLanes; ++lane) {
      std::vector<int> counts(experts + 1);
      std::vector<int> loads(gpus);
      for (int e = 0; e < experts; ++e) rows[e][lane] = counts[e] = stream.below(9);
      best[lane] = brute_force_peak(layout, counts, 0, 0, counts[0], loads);
    }
    for (const DispatchRule& rule : dispatch_rules()) {
      if (rule.by_origin()) continue;
      LaneStreams streams = all_lanes(trial);
      rule.split(layout, {}, streams, rows.data());
      bool right = true;
      for (int lane = 0; lane < kLanes; ++lane) {
        std::vector<int> loads(gpus);
        std::vector<int> counts(experts);
        for (int slot = 0; slot < layout.cluster.slots; ++slot) {
          const int visits = rows[layout.slot_rows[slot]][lane];
          loads[layout.cluster.gpu_of(slot)] += visits;
          counts[placement[slot]] += visits;
          right = right && visits >= 0;
        }
        for (int e = 0; e < experts; ++e) right = right && counts[e] == rows[e][lane];
        right = right && (rule.name == "optimal" ? std::ranges::max(loads) == best[lane]
                                                 : std::ranges::max(loads) >= best[lane]);
      }
      CHECK(right);
    }
  }
}

TEST_CASE("random splits multinomially, and round_robin evenly from a random copy") {
  const SlotLayout layout({3, 3}, 1, {0, 0, 0});
  for (const bool random : {true, false}) {
    LaneStreams streams = all_lanes(1);
    std::vector<Counts> rows(layout.rows(), streams.filled(2));
    std::vector<double> observed(9);
    for (int round = 0; round < 2000; ++round) {
      find_named(dispatch_rules(), random ? "random" : "round_robin").split(layout, {}, streams, rows.data());
      for (int lane = 0; lane < kLanes; ++lane) ++observed[3 * rows[1][lane] + rows[2][lane]];
    }
    constexpr double kNinth = 1.0 / 9;
    const std::vector<double> multinomial{kNinth, 2 * kNinth, kNinth, 2 * kNinth, 2 * kNinth, 0, kNinth, 0, 0};
    const std::vector<double> even{0, 3 * kNinth, 0, 3 * kNinth, 3 * kNinth, 0, 0, 0, 0};
    CHECK(chi_square(observed, random ? multinomial : even) > kFalseAlarm);
    CHECK(chi_square(observed, random ? even : multinomial) < kFalseAlarm);
  }
}

TEST_CASE("rules that go by a token's index or source") {
  // Expert 0 is on GPUs 1, 2 and 3 of six, two to a node.
  const SlotLayout layout({6, 6, 2}, 4, {1, 0, 0, 0, 2, 3});
  CHECK(slot_reached("deepseek", layout, 4, 2) == 1 + (4 + 23333 * 2) % 3);
  CHECK(slot_reached("deepseek", layout, 1, 1'000'000) == 1 + (1 + int64_t{23333} * 1'000'000) % 3);
  CHECK(slot_reached("vllm", layout, 5, 0) == 1);
  CHECK(slot_reached("vllm", layout, 5, 3) == 1 + (int64_t{3} * 2654435769 % (int64_t{1} << 32)) % 3);
  CHECK(slot_reached("ascend", layout, 5, 7) == 1 + 5 % 3);
  std::vector<int> reached(6);
  for (int gpu = 0; gpu < 6; ++gpu) reached[gpu] = slot_reached("sglang_dynamic", layout, gpu, 0);
  CHECK(reached == std::vector{1, 1, 2, 3, -1, -1});
}

TEST_CASE("sglang_static's far GPUs each draw a copy under a loaded map, and are dealt evenly under its own") {
  const SlotLayout layout({6, 6, 2}, 4, {1, 0, 0, 0, 2, 3});
  const DispatchRule& loaded = find_named(dispatch_rules(), "sglang_static");
  const std::vector<double> independent(9, 1.0 / 9);
  constexpr double kSixth = 1.0 / 6;
  const std::vector<double> distinct{0, kSixth, kSixth, kSixth, 0, kSixth, kSixth, kSixth, 0};
  for (const DispatchRule* rule : {&loaded, loaded.on_own_plan}) {
    std::vector<double> observed(9);
    for (uint64_t deal = 0; deal < 5000; ++deal) {
      REQUIRE(slot_reached(*rule, layout, 0, 0, deal) == 1);
      ++observed[3 * (slot_reached(*rule, layout, 4, 0, deal) - 1) + slot_reached(*rule, layout, 5, 0, deal) - 1];
    }
    CHECK(chi_square(observed, rule == &loaded ? independent : distinct) > kFalseAlarm);
    CHECK(chi_square(observed, rule == &loaded ? distinct : independent) < kFalseAlarm);

    const Demand demand{layout.cluster.gpus, {}};
    const Shares shares = ShareModel(*rule, layout.cluster, demand).of(layout.copies_of(0));
    CHECK(shares.by_copy[0] == doctest::Approx((2 + 2.0 / 3) / 6));
    CHECK(shares.deal_variance == doctest::Approx((rule == &loaded ? 4.0 / 9 : 2.0 / 9) / 36));
  }
}

}  // namespace moecarlo::test
