#pragma once

#include <span>

#include "sim/simd/lanes.hpp"
#include "sim/simd/quantile.hpp"

// Plain array functions over vector code that is chosen at run time. Each gives the same result on every
// instruction set.
namespace moecarlo {

/// Draws Binomial(trials, chance) in each lane. `typical_trials` only picks the faster method.
void draw_binomials(LaneStreams& streams, const Counts& trials, const Chance& chance, double typical_trials,
                    Counts& successes);

/// Draws 32 random bits in each lane.
void draw_bits(LaneStreams& streams, LaneArray<uint32_t>& bits);

/// One outcome of a multinomial. Its tokens are added to two rows.
struct Branch {
  Chance chance;     ///< given that no earlier branch was taken
  double reach = 0;  ///< the probability that a token of the batch takes this branch or a later one
  int32_t left = 0;
  int32_t right = 0;
};

/// A multinomial that empties the row `source` into its branches, likeliest first.
struct Split {
  int32_t source = 0;
  int32_t first_branch = 0;
  int32_t branches = 0;
};

/// Runs the splits in order. `typical_tokens`, about the batch, picks between two exact methods that use random
/// numbers differently, so it must come from the keys alone.
void run_splits(LaneStreams& streams, std::span<const Split> splits, std::span<const Branch> branches,
                double typical_tokens, Counts* rows);

/// Sums a GPU's slots, which are the given `rows`, and counts those with a visit.
void tally_slots(const Counts* rows, std::span<const int32_t> slot_rows, int width, Counts& visits, Counts& active);

/// Writes lane i of the rows to `out + i * stride`, for the first `lanes`, and sets `peak` to each lane's maximum.
void transpose_rows(std::span<const Counts> rows, int lanes, int32_t* out, size_t stride, Counts& peak);

/// Draws `top_k` picks for each lane from an alias table of 2^bits entries (see AliasTokens), and sets `repeats`
/// to nonzero where a lane picked an expert twice.
void draw_alias_picks(LaneStreams& streams, const uint32_t* table, int bits, int top_k, Counts* picks,
                      Counts& repeats);

}  // namespace moecarlo
