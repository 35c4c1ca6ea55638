// Compiled once for each instruction set, so it has Highway's toggling guard.
#if defined(MOECARLO_SIMD_BINOMIAL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOECARLO_SIMD_BINOMIAL_INL
#undef MOECARLO_SIMD_BINOMIAL_INL
#else
#define MOECARLO_SIMD_BINOMIAL_INL
#endif

#include "sim/simd/chances-inl.hpp"
#include "sim/simd/math-inl.hpp"

// A binomial draw is the exact quantile of one uniform number. Single precision finds it together with a bound on
// its own error, and a lane that lies within that bound of a step of the distribution function is handed to
// binomial_quantile. So rounding, fused multiply-adds and the vector width cannot change a result. The scheme is
// that of Giles, "Algorithm 955", ACM TOMS 42(1), 2016, for the Poisson distribution.
HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

/// Marks a lane that single precision could not decide.
inline constexpr int32_t kUndecided = -1;

/// The quantile from its expansion about the normal one, to the term in 1 / sigma^2. Negative if it is undecided.
template <class AnyChance>
HWY_INLINE Ints invert_by_expansion(const Bits& bits, const Ints& trials, const AnyChance& chance, int first) {
  constexpr float kExactBelow = 0x1p24F;   // of whole numbers in a float
  constexpr float kMeanRounder = 0x1p23F;  // as kRounder, for a mean from 0 to 2^23
  const Floats w = normal_quantile(bits);
  const Floats w2 = w * w;
  const Floats p = chance.p(first);
  const Floats pq = subtract_product(p, p, p);
  const Floats lean = polynomial(p, -2.0F, 1.0F);  // q - p
  const Floats n = to_floats(trials);
  const Floats variance = n * pq;
  const Floats inverse = inverse_root(variance);
  const Floats sigma = variance * inverse;

  // A float cannot hold the fraction of a large mean, but a fused multiply-add takes its whole part away exactly.
  const Floats base = multiply_add(n, p, splat(kMeanRounder));
  const Floats offset = multiply_subtract(n, p, base - splat(kMeanRounder)) +
                        multiply_add(n, chance.rest_of_p(first), polynomial(p, 1.0F / 3, -1.0F / 6));

  const Floats last = lean * polynomial(pq, 1.0F / 1620, 2.0F / 1620);
  Floats x =
      multiply_add(multiply_add(w2, last * splat(3.0F), last * splat(7.0F)), w2, last * splat(-16.0F)) * inverse;
  x = multiply_add(multiply_add(w2, polynomial(pq, -2.0F / 72, -1.0F / 72), polynomial(pq, 14.0F / 72, -2.0F / 72)),
                   w, x);
  x = multiply_add(x, inverse, multiply_add(sigma, w, multiply_add(w2, lean * splat(1.0F / 6), offset)));

  // How far x may lie from its nearest integer, given the errors of rounding and of the terms left out.
  Floats room = polynomial(sigma, -5e-6F, 0.5F - 1e-5F);
  if constexpr (HWY_NATIVE_FMA == 0) room = subtract_product(n * p, splat(0x1p-23F), room);
  const Floats truncation =
      polynomial(w2 * w2, static_cast<float>(kExpansionErrorTail), static_cast<float>(kExpansionError));
  room = subtract_product(truncation, inverse * inverse * inverse, room);
  const Floats steps = x + splat(kRounder);
  const auto sure = (magnitude(x - (steps - splat(kRounder))) < room) &
                    (variance > splat(static_cast<float>(kExpansionMinVariance))) &
                    (w2 < splat(kNormalLimit * kNormalLimit)) & (n < splat(kExactBelow));
  const Bits drawn = as_bits(base) + as_bits(steps) - (as_bits(splat(kMeanRounder)) + as_bits(splat(kRounder)));
  return choose(sure, lesser(as_ints(drawn), trials), splat(kUndecided));
}

/// The quantile by summing probabilities from 0, for small means.
template <class AnyChance>
HWY_INLINE Ints invert_by_search(const Bits& bits, const Ints& trials, const AnyChance& chance, int first) {
  constexpr float kMargin = 2e-5F;  // above the rounding error of kMaxTerms terms
  constexpr float kLeastExponent = -40;
  constexpr uint32_t kMaxTerms = 48;
  constexpr uint32_t kTermsPerRound = 4;
  constexpr uint32_t kCountBits = 63;
  const Floats odds = chance.odds(first);
  const Floats n = to_floats(trials);
  const Floats lead = multiply_add(n, odds, odds);
  const Floats exponent = n * chance.log2_q(first);
  Floats mass = exp2(greater(exponent, splat(kLeastExponent)));  // the latest probability
  // The uniform number and the margin, less the probabilities so far.
  Floats left = polynomial(to_floats(as_ints(shift_right<1>(bits))), 0x1p-31F, kMargin) - mass;
  // As bits, the least of those is the last that is positive. Its lowest bits are given over to counting the terms.
  const auto counted = [&](uint32_t terms) HWY_ATTR { return (as_bits(left) & splat(~kCountBits)) | splat(terms); };
  Bits least = counted(1);
  for (uint32_t terms = 0; terms < kMaxTerms && any_above(left, 2 * kMargin); terms += kTermsPerRound) {
    HWY_UNROLL(4)
    for (uint32_t j = 0; j < kTermsPerRound; ++j) {
      mass = mass * multiply_subtract(lead, splat(kReciprocals[terms + j]), odds);
      left = left - mass;
      least = lesser(least, counted(terms + j + 2));
    }
  }
  const auto is_zero = as_floats(least) < splat(0.0F);
  const auto sure = (is_zero | (as_floats(least) > splat(2 * kMargin))) & (left < splat(0.0F)) &
                    (exponent > splat(kLeastExponent));
  return choose(sure, choose(is_zero, splat(0), as_ints(least & splat(kCountBits))), splat(kUndecided));
}

/// Decides in double precision what single precision could not.
template <class AnyChance>
HWY_NOINLINE void settle(const LaneStreams& streams, const LaneArray<uint32_t>& bits, const Counts& trials,
                         const AnyChance& chance, int first, Counts& drawn) {
  for (int i = first; i < first + kPackLanes; i += kVectorLanes) {
    for (intptr_t at = 0; (at = hn::FindFirstTrue(kI32, hn::Lt(hn::Load(kI32, &drawn[i]), hn::Zero(kI32)))) >= 0;) {
      const int lane = i + static_cast<int>(at);
      const uint64_t fine = uint64_t{bits[lane]} << 20U | streams.spare_bits(lane) >> 44U;
      drawn[lane] =
          binomial_quantile(trials[lane], chance.exact(lane), (static_cast<double>(fine) + 0.5) * 0x1p-52);
    }
  }
}

/// Draws the successes in the lanes from `first`. A lane with no trials leaves its stream untouched.
/// `typical_rarer`, about the mean count of the rarer outcome, only picks the faster method.
template <class AnyChance>
HWY_INLINE Ints draw_binomial(LaneStreams& streams, const Ints& trials, const AnyChance& chance,
                              double typical_rarer, int first) {
  constexpr double kSearchBelowMean = 9;
  const Ints zero = splat(0);
  const Bits bits = next_bits(streams, first, trials > zero);
  Ints rarer = typical_rarer < kSearchBelowMean ? invert_by_search(bits, trials, chance, first)
                                                : invert_by_expansion(bits, trials, chance, first);
  rarer = choose(trials > zero, rarer, zero);
  if (HWY_UNLIKELY(any_negative(rarer))) {
    LaneArray<uint32_t> all_bits;
    Counts all_trials;
    Counts drawn;
    store(bits, all_bits, first);
    store(trials, all_trials, first);
    store(rarer, drawn, first);
    settle(streams, all_bits, all_trials, chance, first, drawn);
    rarer = load(drawn, first);
  }
  return choose(chance.flipped(first) > zero, trials - rarer, rarer);
}

}  // namespace moecarlo::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
