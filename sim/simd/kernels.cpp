#include "sim/simd/kernels.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sim/simd/kernels.cpp"
#include <hwy/foreach_target.h>

#include "sim/simd/binomial-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

HWY_INLINE void add_to(Counts& row, int first, Ints value) {
  // Unsigned, because the row that collects tokens with no picks is never cleared.
  const auto sum = hn::Add(hn::BitCast(kU32, hn::Load(kI32, &row[first])), hn::BitCast(kU32, value));
  hn::Store(hn::BitCast(kI32, sum), kI32, &row[first]);
}

HWY_INLINE bool is_empty(const Counts& row, int width) {
  auto any = hn::Zero(kI32);
  for (int i = 0; i < width; i += lane_count()) any = hn::Or(any, hn::Load(kI32, &row[i]));
  return hn::AllFalse(kI32, hn::Gt(any, hn::Zero(kI32)));
}

/// Sends the few tokens in `source` down the branches, each by a uniform number of its own.
HWY_INLINE void split_singly(LaneStreams& streams, Counts& source, std::span<const Branch> branches, Counts* rows) {
  constexpr int kRounds = 2;
  const int width = streams.width;
  const double scale = 0x1p32 / branches[0].reach;
  std::array<Counts, kRounds> draws;  // signed; the lowest value stands for no token
  do {
    Counts taking;
    for (int i = 0; i < width; i += lane_count()) {
      const auto tokens = hn::Load(kI32, &source[i]);
      HWY_UNROLL(2)
      for (int round = 0; round < kRounds; ++round) {
        const auto live = hn::Gt(tokens, hn::Set(kI32, round));
        const auto draw = hn::BitCast(kI32, next_bits(streams, i, live));
        hn::Store(hn::IfThenElse(live, draw, hn::Set(kI32, INT32_MIN)), kI32, &draws[round][i]);
      }
      const auto taken = hn::Min(tokens, hn::Set(kI32, kRounds));
      hn::Store(taken, kI32, &taking[i]);
      hn::Store(hn::Sub(tokens, taken), kI32, &source[i]);
    }
    for (size_t b = 0; b < branches.size(); ++b) {
      const double later = b + 1 < branches.size() ? branches[b + 1].reach * scale : 0;
      const auto bound =
          hn::Set(kI32, static_cast<int32_t>(INT32_MAX - static_cast<int64_t>(std::floor(later + 0.5))));
      Counts& left = rows[branches[b].left];
      Counts& right = rows[branches[b].right];
      for (int i = 0; i < width; i += lane_count()) {
        auto passing = hn::Zero(kI32);
        HWY_UNROLL(2)
        for (const Counts& draw : draws) {
          passing = hn::Sub(passing, hn::VecFromMask(kI32, hn::Gt(hn::Load(kI32, &draw[i]), bound)));
        }
        const auto staying = hn::Sub(hn::Load(kI32, &taking[i]), passing);
        hn::Store(passing, kI32, &taking[i]);
        add_to(left, i, staying);
        add_to(right, i, staying);
      }
      if (b >= 2 && is_empty(taking, width)) break;
    }
  } while (!is_empty(source, width));
}

HWY_INLINE void run_split(LaneStreams& streams, Counts& source, std::span<const Branch> branches,
                          double typical_tokens, Counts* rows) {
  constexpr double kSinglyBelow = 1.0;
  const int width = streams.width;
  for (size_t b = 0; b + 1 < branches.size(); ++b) {
    const Branch& branch = branches[b];
    const double typical = branch.reach * typical_tokens;
    if (typical < kSinglyBelow) {
      if (!is_empty(source, width)) split_singly(streams, source, branches.subspan(b), rows);
      return;
    }
    Counts rarer;
    draw_rarer(streams, source, branch.chance, typical, rarer);
    const auto flip = hn::Gt(hn::Set(kI32, branch.chance.flipped ? 1 : 0), hn::Zero(kI32));
    Counts& left = rows[branch.left];
    Counts& right = rows[branch.right];
    for (int i = 0; i < width; i += lane_count()) {
      const auto drawn = hn::Load(kI32, &rarer[i]);
      const auto others = hn::Sub(hn::Load(kI32, &source[i]), drawn);
      const auto taken = hn::IfThenElse(flip, others, drawn);
      hn::Store(hn::IfThenElse(flip, drawn, others), kI32, &source[i]);
      add_to(left, i, taken);
      add_to(right, i, taken);
    }
  }
  Counts& left = rows[branches.back().left];
  Counts& right = rows[branches.back().right];
  for (int i = 0; i < width; i += lane_count()) {
    const auto taken = hn::Load(kI32, &source[i]);
    hn::Store(hn::Zero(kI32), kI32, &source[i]);
    add_to(left, i, taken);
    add_to(right, i, taken);
  }
}

void splits_kernel(LaneStreams& streams, std::span<const Split> splits, std::span<const Branch> branches,
                   double typical_tokens, Counts* rows) {
  for (const Split& split : splits) {
    run_split(streams, rows[split.source], branches.subspan(split.first_branch, split.branches), typical_tokens,
              rows);
  }
}

void binomials_kernel(LaneStreams& streams, const Counts& trials, const Chance& chance, double typical_trials,
                      Counts& successes) {
  draw_rarer(streams, trials, chance, typical_trials, successes);
  if (!chance.flipped) return;
  for (int i = 0; i < streams.width; i += lane_count()) {
    hn::Store(hn::Sub(hn::Load(kI32, &trials[i]), hn::Load(kI32, &successes[i])), kI32, &successes[i]);
  }
}

void bits_kernel(LaneStreams& streams, LaneArray<uint32_t>& bits) {
  for (int i = 0; i < streams.width; i += lane_count()) hn::Store(next_bits(streams, i), kU32, &bits[i]);
}

void tally_kernel(const Counts* rows, std::span<const int32_t> slot_rows, int width, Counts& visits,
                  Counts& active) {
  for (int i = 0; i < width; i += lane_count()) {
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
  for (int i = 0; i < lanes; i += lane_count()) {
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
  for (int i = 0; i < streams.width; i += lane_count()) {
    auto repeated = hn::Zero(kI32);
    for (int j = 0; j < top_k; ++j) {
      const auto draw = next_bits(streams, i);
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

HWY_EXPORT(splits_kernel);
HWY_EXPORT(binomials_kernel);
HWY_EXPORT(bits_kernel);
HWY_EXPORT(tally_kernel);
HWY_EXPORT(transpose_kernel);
HWY_EXPORT(alias_kernel);

void run_splits(LaneStreams& streams, std::span<const Split> splits, std::span<const Branch> branches,
                double typical_tokens, Counts* rows) {
  HWY_DYNAMIC_DISPATCH(splits_kernel)(streams, splits, branches, typical_tokens, rows);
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
