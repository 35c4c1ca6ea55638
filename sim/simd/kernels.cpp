#include "sim/simd/kernels.hpp"

#include <algorithm>
#include <cmath>

#include "sim/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sim/simd/kernels.cpp"
#include <hwy/foreach_target.h>

#include "sim/simd/splits-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

/// Lanes that hold no step may hold anything, and count as 0.
HWY_INLINE Ints load_used(const LaneStreams& streams, const Counts& row, int first) {
  static constexpr Counts kNumbers = [] {
    Counts numbers{};
    for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
    return numbers;
  }();
  return choose(load(kNumbers, first) < splat(streams.used), load(row, first), splat(0));
}

void shared_splits_kernel(LaneStreams& streams, const Splits& splits, double typical_tokens, Counts* rows) {
  SharedOdds odds;
  split_all(streams, splits, typical_tokens, odds, rows);
}

void lane_splits_kernel(LaneStreams& streams, const Splits& splits, double typical_tokens, const Reals* inside,
                        Counts* rows) {
  LaneOdds odds(inside);
  split_all(streams, splits, typical_tokens, odds, rows);
}

HWY_NOINLINE void binomials_kernel(LaneStreams& streams, const Counts& trials, const Chance& chance,
                                   double typical_trials, Counts& successes) {
  for (int first = 0; first < streams.width; first += kPackLanes) {
    store(draw_binomial(streams, load_used(streams, trials, first), SharedChance{&chance},
                        typical_trials * chance.p, first),
          successes, first);
  }
}

void weighted_kernel(const Counts& from, int32_t weight, Counts& to) {
  for (int first = 0; first < kLanes; first += kPackLanes)
    store(load(to, first) + load(from, first) * splat(weight), to, first);
}

void bits_kernel(LaneStreams& streams, LaneArray<uint32_t>& bits) {
  for (int i = 0; i < streams.width; i += kVectorLanes) hn::Store(next_vector(streams, i), kU32, &bits[i]);
}

// The sum runs over fixed strands, so every instruction set gives the same bits.
float rises_kernel(const float* held, const float* load, const float* peak, size_t length, float enough) {
  constexpr size_t kStretch = size_t{16} * kLaneGroup;
  float total = 0;
  for (size_t first = 0; first < length && total < enough; first += kStretch) {
    LaneArray<float> strands;
    for (int strand = 0; strand < kLaneGroup; strand += kVectorLanes) {
      auto sum = hn::Zero(kF32);
      for (size_t i = first + strand; i < std::min(length, first + kStretch); i += kLaneGroup) {
        const auto rise =
            hn::Sub(hn::Add(hn::LoadU(kF32, held + i), hn::LoadU(kF32, load + i)), hn::LoadU(kF32, peak + i));
        sum = hn::Add(sum, hn::Max(rise, hn::Zero(kF32)));
      }
      hn::Store(sum, kF32, &strands[strand]);
    }
    for (int i = 0; i < 4; ++i) strands[i] = (strands[i] + strands[i + 4]) + (strands[i + 8] + strands[i + 12]);
    total += (strands[0] + strands[1]) + (strands[2] + strands[3]);
  }
  return total;
}

void leaders_kernel(const float* loads, int32_t expert, Leaders& leaders) {
  for (size_t i = 0; i < leaders.peak.size(); i += kVectorLanes) {
    const auto load = hn::LoadU(kF32, loads + i);
    const auto peak = hn::LoadU(kF32, &leaders.peak[i]);
    const auto leads = hn::RebindMask(kI32, hn::Gt(load, peak));
    hn::StoreU(hn::IfThenElse(leads, hn::Set(kI32, expert), hn::LoadU(kI32, &leaders.expert[i])), kI32,
               &leaders.expert[i]);
    hn::StoreU(hn::Max(hn::Min(load, peak), hn::LoadU(kF32, &leaders.runner_up[i])), kF32, &leaders.runner_up[i]);
    hn::StoreU(hn::Max(load, peak), kF32, &leaders.peak[i]);
  }
}

void tally_kernel(const Counts* rows, std::span<const int32_t> slot_rows, int width, Counts& visits,
                  Counts& active) {
  for (int i = 0; i < width; i += kVectorLanes) {
    auto sum = hn::Zero(kI32);
    auto busy = hn::Zero(kI32);
    for (const int32_t row : slot_rows) {
      const auto count = hn::Load(kI32, &rows[row][i]);
      sum = hn::Add(sum, count);
      busy = hn::Add(busy, hn::Min(count, hn::Set(kI32, 1)));
    }
    hn::Store(sum, kI32, &visits[i]);
    hn::Store(busy, kI32, &active[i]);
  }
}

void transpose_kernel(std::span<const Counts> rows, int lanes, int32_t* out, size_t stride, Counts& peak) {
  for (int i = 0; i < lanes; i += kVectorLanes) {
    auto highest = hn::Zero(kI32);
    for (const Counts& row : rows) highest = hn::Max(highest, hn::Load(kI32, &row[i]));
    hn::Store(highest, kI32, &peak[i]);
  }
  for (int lane = 0; lane < lanes; ++lane, out += stride) {
    for (size_t row = 0; row < rows.size(); ++row) out[row] = rows[row][lane];
  }
}

void alias_kernel(LaneStreams& streams, const uint32_t* table, int bits, int top_k, Counts* picks,
                  Counts& repeats) {
  const auto low = hn::Set(kU32, (1U << static_cast<unsigned>(bits)) - 1);
  for (int i = 0; i < streams.width; i += kVectorLanes) {
    auto repeated = hn::Zero(kI32);
    for (int j = 0; j < top_k; ++j) {
      const auto draw = next_vector(streams, i);
      const auto cell = hn::And(draw, low);
      const auto entry = hn::GatherIndex(kU32, table, hn::BitCast(kI32, cell));
      const auto own = hn::Lt(hn::Or(draw, low), entry);
      const auto pick = hn::BitCast(kI32, hn::IfThenElse(own, cell, hn::And(entry, low)));
      for (int earlier = 0; earlier < j; ++earlier) {
        repeated = hn::Or(repeated, hn::VecFromMask(kI32, hn::Eq(pick, hn::Load(kI32, &picks[earlier][i]))));
      }
      hn::Store(pick, kI32, &picks[j][i]);
    }
    hn::Store(repeated, kI32, &repeats[i]);
  }
}

}  // namespace moecarlo::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moecarlo {

HWY_EXPORT(shared_splits_kernel);
HWY_EXPORT(lane_splits_kernel);
HWY_EXPORT(binomials_kernel);
HWY_EXPORT(weighted_kernel);
HWY_EXPORT(bits_kernel);
HWY_EXPORT(rises_kernel);
HWY_EXPORT(leaders_kernel);
HWY_EXPORT(tally_kernel);
HWY_EXPORT(transpose_kernel);
HWY_EXPORT(alias_kernel);

void run_splits(LaneStreams& streams, const Splits& splits, double typical_tokens, const Reals* inside,
                Counts* rows) {
  if (inside == nullptr) return HWY_DYNAMIC_DISPATCH(shared_splits_kernel)(streams, splits, typical_tokens, rows);
  HWY_DYNAMIC_DISPATCH(lane_splits_kernel)(streams, splits, typical_tokens, inside, rows);
}

void add_weighted(const Counts& from, int32_t weight, Counts& to) {
  HWY_DYNAMIC_DISPATCH(weighted_kernel)(from, weight, to);
}

void add_randomly(LaneStreams& streams, const Counts& visits, double typical_visits, std::span<Counts> copies) {
  static const Chance even(1, 1);
  Counts left = visits;
  Counts drawn{};
  for (size_t copy = 0; copy + 1 < copies.size(); ++copy) {
    const auto others = static_cast<double>(copies.size() - copy - 1);
    draw_binomials(streams, left, others == 1 ? even : Chance(1, others), typical_visits, drawn);
    add_weighted(drawn, 1, copies[copy]);
    add_weighted(drawn, -1, left);
    typical_visits -= typical_visits / (others + 1);
  }
  add_weighted(left, 1, copies.back());
}

float sum_of_rises(const float* held, const float* load, const float* peak, size_t length, float enough) {
  return HWY_DYNAMIC_DISPATCH(rises_kernel)(held, load, peak, length, enough);
}

void update_leaders(const float* loads, int32_t expert, Leaders& leaders) {
  HWY_DYNAMIC_DISPATCH(leaders_kernel)(loads, expert, leaders);
}

void draw_binomials(LaneStreams& streams, const Counts& trials, const Chance& chance, double typical_trials,
                    Counts& successes) {
  HWY_DYNAMIC_DISPATCH(binomials_kernel)(streams, trials, chance, typical_trials, successes);
}

void draw_bits(LaneStreams& streams, LaneArray<uint32_t>& bits) {
  HWY_DYNAMIC_DISPATCH(bits_kernel)(streams, bits);
}

void tally_slots(const Counts* rows, std::span<const int32_t> slot_rows, int width, Counts& visits,
                 Counts& active) {
  HWY_DYNAMIC_DISPATCH(tally_kernel)(rows, slot_rows, width, visits, active);
}

void transpose_rows(std::span<const Counts> rows, int lanes, int32_t* out, size_t stride, Counts& peak) {
  HWY_DYNAMIC_DISPATCH(transpose_kernel)(rows, lanes, out, stride, peak);
}

void draw_alias_picks(LaneStreams& streams, const uint32_t* table, int bits, int top_k, Counts* picks,
                      Counts& repeats) {
  HWY_DYNAMIC_DISPATCH(alias_kernel)(streams, table, bits, top_k, picks, repeats);
}

}  // namespace moecarlo
#endif
