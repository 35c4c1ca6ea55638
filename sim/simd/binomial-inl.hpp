// Compiled once for each instruction set, so it has Highway's toggling guard.
#if defined(MOECARLO_SIMD_BINOMIAL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOECARLO_SIMD_BINOMIAL_INL
#undef MOECARLO_SIMD_BINOMIAL_INL
#else
#define MOECARLO_SIMD_BINOMIAL_INL
#endif

#include <cmath>

#include "sim/simd/math-inl.hpp"
#include "sim/simd/quantile.hpp"

// A binomial draw is the exact quantile of one uniform number. Single precision finds it together with a bound on
// its own error, and a lane that lies within that bound of a step of the distribution function is handed to
// binomial_quantile. So rounding, fused multiply-adds and the vector width cannot change a result. The scheme is
// that of Giles, "Algorithm 955", ACM TOMS 42(1), 2016, for the Poisson distribution.
HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

/// Marks a lane that single precision could not decide.
inline constexpr int32_t kUndecided = -1;

/// The quantile from its expansion about the normal one, to the term in 1 / sigma^2.
HWY_INLINE void invert_by_expansion(const LaneArray<uint32_t>& bits, const Counts& trials, double chance, int width,
                                    Counts& out) {
  const auto p = static_cast<float>(chance);
  const float q = 1 - p;
  const float pq = p * q;
  const float last = (p - q) * (2 + pq) * (1.0F / 1620);
  const auto fixed_p = static_cast<int32_t>(chance * 0x1p24);
  const auto rest_of_p = static_cast<float>(chance - fixed_p * 0x1p-24);

  LaneArray<float> normal;
  for (int i = 0; i < width; i += lane_count()) {
    hn::Store(normal_quantile(hn::Load(kU32, &bits[i])), kF32, &normal[i]);
  }
  for (int i = 0; i < width; i += lane_count()) {
    const auto whole_n = hn::Load(kI32, &trials[i]);
    const auto n = hn::ConvertTo(kF32, whole_n);
    const auto variance = hn::Mul(n, splat(pq));
    const auto sigma = hn::Sqrt(variance);
    const auto inverse = hn::Div(splat(1), hn::Max(sigma, splat(1)));
    const auto w = hn::Load(kF32, &normal[i]);
    const auto w2 = hn::Mul(w, w);

    // A float cannot hold the fraction of a large mean. Fixed point gives it exactly, modulo 256.
    const auto base = hn::ConvertTo(kI32, hn::Mul(n, splat(p)));
    const auto wrapped = hn::Sub(hn::Mul(hn::BitCast(kU32, whole_n), hn::Set(kU32, static_cast<uint32_t>(fixed_p))),
                                 hn::ShiftLeft<24>(hn::BitCast(kU32, base)));
    const auto offset = hn::MulAdd(hn::ConvertTo(kF32, hn::BitCast(kI32, wrapped)), splat(0x1p-24F),
                                   hn::MulAdd(n, splat(rest_of_p), splat((1 + p) * (1.0F / 3) - 0.5F)));

    auto x = hn::Mul(polynomial(w2, -3 * last, -7 * last, 16 * last), inverse);
    x = hn::MulAdd(polynomial(w2, (1 + 2 * pq) * (-1.0F / 72), (14 * pq - 2) * (1.0F / 72)), w, x);
    x = hn::MulAdd(x, inverse, hn::MulAdd(w2, splat((q - p) * (1.0F / 6)), offset));
    x = hn::MulAdd(sigma, w, x);

    const auto truncation =
        polynomial(hn::Mul(w2, w2), static_cast<float>(kExpansionErrorTail), static_cast<float>(kExpansionError));
    const auto margin = hn::MulAdd(hn::Mul(truncation, inverse), hn::Mul(inverse, inverse),
                                   polynomial(hn::MulAdd(n, splat(0x1p-21F), sigma), 5e-6F, 1e-5F));
    const auto steps = hn::NearestInt(x);
    const auto sure = hn::And(hn::Lt(hn::Add(hn::Abs(hn::Sub(x, hn::ConvertTo(kF32, steps))), margin), splat(0.5F)),
                              hn::And(hn::Gt(variance, splat(static_cast<float>(kExpansionMinVariance))),
                                      hn::Lt(w2, splat(kNormalLimit * kNormalLimit))));
    const auto k = hn::Min(hn::Max(hn::Add(base, steps), hn::Zero(kI32)), whole_n);
    hn::Store(hn::IfThenElse(hn::RebindMask(kI32, sure), k, hn::Set(kI32, kUndecided)), kI32, &out[i]);
  }
}

/// The quantile by summing probabilities from 0, for small means.
HWY_INLINE void invert_by_search(const LaneArray<uint32_t>& bits, const Counts& trials, const Chance& chance,
                                 int width, Counts& out) {
  constexpr float kMargin = 2e-5F;  // above the rounding error of kMaxTerms terms
  constexpr int kMaxTerms = 48;
  constexpr int kTermsPerRound = 4;
  const auto odds = static_cast<float>(chance.p / (1 - chance.p));

  LaneArray<float> left;     // the uniform number less the probabilities so far
  LaneArray<float> mass;     // the latest probability
  LaneArray<float> nearest;  // how near `left` has come to 0
  auto highest = splat(-1);
  for (int i = 0; i < width; i += lane_count()) {
    const auto exponent = hn::Mul(hn::ConvertTo(kF32, hn::Load(kI32, &trials[i])), splat(chance.log2_q));
    const auto in_range = hn::Gt(exponent, splat(-40));
    const auto first = hn::IfThenElseZero(in_range, exp2(hn::Max(exponent, splat(-40))));
    const auto u = hn::ConvertTo(kF32, hn::BitCast(kI32, hn::ShiftRight<1>(hn::Load(kU32, &bits[i]))));
    const auto rest = hn::IfThenElseZero(in_range, hn::MulSub(u, splat(0x1p-31F), first));
    hn::Store(first, kF32, &mass[i]);
    hn::Store(rest, kF32, &left[i]);
    hn::Store(hn::Abs(rest), kF32, &nearest[i]);
    hn::Store(hn::Zero(kI32), kI32, &out[i]);
    highest = hn::Max(highest, rest);
  }
  for (int k = 0; k < kMaxTerms && !hn::AllFalse(kF32, hn::Gt(highest, splat(kMargin))); k += kTermsPerRound) {
    std::array<float, kTermsPerRound> factor{};
    for (int j = 0; j < kTermsPerRound; ++j) factor[j] = odds * kReciprocals[k + j];
    highest = splat(-1);
    for (int i = 0; i < width; i += lane_count()) {
      auto untried = hn::Sub(hn::ConvertTo(kF32, hn::Load(kI32, &trials[i])), splat(static_cast<float>(k)));
      auto term = hn::Load(kF32, &mass[i]);
      auto rest = hn::Load(kF32, &left[i]);
      auto near = hn::Load(kF32, &nearest[i]);
      auto count = hn::Add(hn::Load(kI32, &out[i]), hn::Set(kI32, kTermsPerRound));
      HWY_UNROLL(4)
      for (int j = 0; j < kTermsPerRound; ++j) {
        count = hn::Add(count, hn::ShiftRight<31>(hn::BitCast(kI32, rest)));
        term = hn::Mul(term, hn::Mul(untried, splat(factor[j])));
        untried = hn::Sub(untried, splat(1));
        rest = hn::Sub(rest, term);
        near = hn::Min(near, hn::Abs(rest));
      }
      hn::Store(term, kF32, &mass[i]);
      hn::Store(rest, kF32, &left[i]);
      hn::Store(near, kF32, &nearest[i]);
      hn::Store(count, kI32, &out[i]);
      highest = hn::Max(highest, rest);
    }
  }
  for (int i = 0; i < width; i += lane_count()) {
    const auto sure =
        hn::And(hn::Gt(hn::Load(kF32, &nearest[i]), splat(kMargin)), hn::Lt(hn::Load(kF32, &left[i]), splat(0)));
    hn::Store(hn::IfThenElse(hn::RebindMask(kI32, sure), hn::Load(kI32, &out[i]), hn::Set(kI32, kUndecided)), kI32,
              &out[i]);
  }
}

/// Draws the count of the rarer outcome. A lane with no trials leaves its stream untouched.
HWY_INLINE void draw_rarer(LaneStreams& streams, const Counts& trials, const Chance& chance, double typical_trials,
                           Counts& out) {
  constexpr double kSearchBelowMean = 9;
  const int width = streams.width;
  LaneArray<uint32_t> bits;
  for (int i = 0; i < width; i += lane_count()) {
    hn::Store(next_bits(streams, i, hn::Gt(hn::Load(kI32, &trials[i]), hn::Zero(kI32))), kU32, &bits[i]);
  }
  if (typical_trials * chance.p < kSearchBelowMean) {
    invert_by_search(bits, trials, chance, width, out);
  } else {
    invert_by_expansion(bits, trials, chance.p, width, out);
  }

  auto flags = hn::Zero(kI32);
  for (int i = 0; i < width; i += lane_count()) {
    const auto k = hn::IfThenElseZero(hn::Gt(hn::Load(kI32, &trials[i]), hn::Zero(kI32)), hn::Load(kI32, &out[i]));
    hn::Store(k, kI32, &out[i]);
    flags = hn::Or(flags, k);
  }
  if (HWY_LIKELY(hn::AllFalse(kI32, hn::Lt(flags, hn::Zero(kI32))))) return;
  for (int i = 0; i < width; i += lane_count()) {
    for (intptr_t at = 0; (at = hn::FindFirstTrue(kI32, hn::Lt(hn::Load(kI32, &out[i]), hn::Zero(kI32)))) >= 0;) {
      const int lane = i + static_cast<int>(at);
      const uint64_t fine = uint64_t{bits[lane]} << 20U | streams.spare_bits(lane) >> 44U;
      out[lane] = binomial_quantile(trials[lane], chance.p, (static_cast<double>(fine) + 0.5) * 0x1p-52);
    }
  }
}

}  // namespace moecarlo::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
