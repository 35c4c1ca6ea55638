#pragma once

#include <span>
#include <vector>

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

/// Stands for the row of tokens that have no picks below a node, and so need no more splitting.
inline constexpr int32_t kNoRow = -1;

/// One outcome of a multinomial. Its tokens are added to two rows.
struct Branch {
  Chance chance;     ///< given that no earlier branch was taken
  double reach = 0;  ///< the probability that a token of the batch takes this branch or a later one
  int32_t left = kNoRow;
  int32_t right = kNoRow;
  int32_t left_state = 0;  ///< in the tree
  int32_t right_state = 0;
};

/// Tokens that are split apart from others, in rows that lie this far after a split's own.
struct TokenClass {
  int32_t source_shift = 0;
  int32_t left_shift = 0;
  int32_t right_shift = 0;
  float share = 1;  ///< of the batch, typically
};

/// A multinomial that empties the row `source` into its branches, likeliest first, once for each class.
struct Split {
  int32_t source = 0;
  int32_t first_branch = 0;
  int32_t branches = 0;
  int32_t first_class = 0;
  int32_t classes = 1;
};

struct Splits {
  std::vector<Split> splits;
  std::vector<Branch> branches;
  std::vector<TokenClass> classes;
};

/// Where fewer tokens than this are expected, each draws its own branch.
inline constexpr double kSinglyBelow = 1;

/// Runs the splits in order. `typical_tokens`, about the batch, picks between two exact methods that use random
/// numbers differently, so it must come from the keys alone. With `inside`, each lane's weight of each state of the
/// tree, the branches' own chances only guide that choice. Lanes that hold no step must hold no tokens.
void run_splits(LaneStreams& streams, const Splits& splits, double typical_tokens, const Reals* inside,
                Counts* rows);

/// Adds `weight` times a row to another.
void add_weighted(const Counts& from, int32_t weight, Counts& to);

/// Sends each of `visits` to one of the `copies` at random, and adds it there.
void add_randomly(LaneStreams& streams, const Counts& visits, double typical_visits, std::span<Counts> copies);

/// Sums a GPU's slots, which are the given `rows`, and counts those with a visit.
void tally_slots(const Counts* rows, std::span<const int32_t> slot_rows, int width, Counts& visits, Counts& active);

/// Writes lane i of the rows to `out + i * stride`, for the first `lanes`, and sets `peak` to each lane's maximum.
void transpose_rows(std::span<const Counts> rows, int lanes, int32_t* out, size_t stride, Counts& peak);

/// The sum over steps of how far `load` on top of `held` passes `peak`. The length is a multiple of kLaneGroup.
/// It may stop once the sum is `enough`.
float sum_of_rises(const float* held, const float* load, const float* peak, size_t length, float enough);

/// For each of a multiple of kLaneGroup steps, the two highest loads so far, and whose the highest is.
struct Leaders {
  std::vector<float> peak;
  std::vector<float> runner_up;
  std::vector<int32_t> expert;
};
void update_leaders(const float* loads, int32_t expert, Leaders& leaders);

/// Draws `top_k` picks for each lane from an alias table of 2^bits entries (see AliasTokens), and sets `repeats`
/// to nonzero where a lane picked an expert twice.
void draw_alias_picks(LaneStreams& streams, const uint32_t* table, int bits, int top_k, Counts* picks,
                      Counts& repeats);

}  // namespace moecarlo
