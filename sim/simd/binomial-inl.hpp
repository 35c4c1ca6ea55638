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

/// The quantile from its expansion about the normal one, to the term in 1 / sigma^2.
template <class AnyChance>
HWY_INLINE Ints invert_by_expansion(const Bits& bits, const Ints& trials, const AnyChance& chance, int first) {
  const Floats w = normal_quantile(bits);
  const Floats one = splat(1.0F);
  const Floats p = chance.p(first);
  const Floats pq = p * (one - p);
  const Floats lean = polynomial(p, -2.0F, 1.0F);  // q - p
  const Floats n = to_floats(trials);
  const Floats variance = n * pq;
  const Floats sigma = square_root(variance);
  const Floats inverse = one / greater(sigma, one);
  const Floats w2 = w * w;

  // A float cannot hold the fraction of a large mean. Fixed point gives it exactly, modulo 256.
  const Ints base = truncated(n * p);
  const Bits wrapped = as_bits(trials) * as_bits(chance.fixed_p(first)) - shift_left<24>(as_bits(base));
  const Floats offset = multiply_add(to_floats(as_ints(wrapped)), splat(0x1p-24F),
                                     multiply_add(n, chance.rest_of_p(first), polynomial(p, 1.0F / 3, -1.0F / 6)));

  Floats x = polynomial(w2, 3.0F, 7.0F, -16.0F) * (inverse * (lean * polynomial(pq, 1.0F / 1620, 2.0F / 1620)));
  x = multiply_add(multiply_add(w2, polynomial(pq, -2.0F / 72, -1.0F / 72), polynomial(pq, 14.0F / 72, -2.0F / 72)),
                   w, x);
  x = multiply_add(x, inverse, multiply_add(w2, lean * splat(1.0F / 6), offset));
  x = multiply_add(sigma, w, x);

  const Floats truncation =
      polynomial(w2 * w2, static_cast<float>(kExpansionErrorTail), static_cast<float>(kExpansionError));
  const Floats margin = multiply_add(truncation * inverse, inverse * inverse,
                                     polynomial(multiply_add(n, splat(0x1p-21F), sigma), 5e-6F, 1e-5F));
  const Ints steps = nearest_int(x);
  const auto sure = (magnitude(x - to_floats(steps)) + margin < splat(0.5F)) &
                    (variance > splat(static_cast<float>(kExpansionMinVariance))) &
                    (w2 < splat(kNormalLimit * kNormalLimit));
  return choose(sure, lesser(greater(base + steps, splat(0)), trials), splat(kUndecided));
}

/// The quantile by summing probabilities from 0, for small means.
template <class AnyChance>
HWY_INLINE Ints invert_by_search(const Bits& bits, const Ints& trials, const AnyChance& chance, int first) {
  constexpr float kMargin = 2e-5F;  // above the rounding error of kMaxTerms terms
  constexpr float kLeastExponent = -40;
  constexpr int kMaxTerms = 48;
  constexpr int kTermsPerRound = 4;
  const Floats zero = splat(0.0F);
  const Floats odds = chance.odds(first);
  Floats untried = to_floats(trials);
  const Floats exponent = untried * chance.log2_q(first);
  const auto in_range = exponent > splat(kLeastExponent);
  Floats mass = choose(in_range, exp2(greater(exponent, splat(kLeastExponent))), zero);  // the latest probability
  // The uniform number less the probabilities so far, and how near that has come to 0.
  Floats left = choose(in_range, to_floats(as_ints(shift_right<1>(bits))) * splat(0x1p-31F) - mass, zero);
  Floats nearest = magnitude(left);
  Ints overshoot = splat(0);  // minus the terms that came after the quantile
  int terms = 0;
  for (; terms < kMaxTerms && any_above(left, kMargin); terms += kTermsPerRound) {
    HWY_UNROLL(4)
    for (int j = 0; j < kTermsPerRound; ++j) {
      overshoot = overshoot + shift_right<31>(as_ints(left));
      mass = mass * (untried * (odds * splat(kReciprocals[terms + j])));
      untried = untried - splat(1.0F);
      left = left - mass;
      nearest = lesser(nearest, magnitude(left));
    }
  }
  return choose((nearest > splat(kMargin)) & (left < zero), overshoot + splat(terms), splat(kUndecided));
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
