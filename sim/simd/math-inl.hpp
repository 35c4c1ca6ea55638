// Compiled once for each instruction set, so it has Highway's toggling guard.
#if defined(MOECARLO_SIMD_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOECARLO_SIMD_MATH_INL
#undef MOECARLO_SIMD_MATH_INL
#else
#define MOECARLO_SIMD_MATH_INL
#endif

#include "sim/simd/pack-inl.hpp"
#include "sim/simd/quantile.hpp"

// Random bits and elementary functions. The polynomials are Chebyshev interpolants on the stated ranges.
HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

/// 1 / (i + 1).
inline constexpr auto kReciprocals = [] {
  std::array<float, 64> values{};
  for (size_t i = 0; i < values.size(); ++i) values[i] = 1.0F / static_cast<float>(i + 1);
  return values;
}();

/// Horner's rule, with the highest coefficient first.
template <class... Rest>
HWY_INLINE Floats polynomial(const Floats& x, float highest, Rest... rest) {
  Floats sum = splat(highest);
  ((sum = multiply_add(sum, x, splat(rest))), ...);
  return sum;
}

/// One step of xoshiro128++ in one vector's lanes, from `first`. Only the `live` ones advance.
template <class Mask>
HWY_INLINE auto next_vector(LaneStreams& streams, int first, Mask live) {
  const auto advance = hn::RebindMask(kU32, live);
  const auto a = hn::Load(kU32, &streams.state[0][first]);
  const auto b = hn::Load(kU32, &streams.state[1][first]);
  const auto c = hn::Load(kU32, &streams.state[2][first]);
  const auto d = hn::Load(kU32, &streams.state[3][first]);
  const auto ca = hn::Xor(c, a);
  const auto db = hn::Xor(d, b);
  hn::Store(hn::IfThenElse(advance, hn::Xor(a, db), a), kU32, &streams.state[0][first]);
  hn::Store(hn::IfThenElse(advance, hn::Xor(b, ca), b), kU32, &streams.state[1][first]);
  hn::Store(hn::IfThenElse(advance, hn::Xor(ca, hn::ShiftLeft<9>(b)), c), kU32, &streams.state[2][first]);
  hn::Store(hn::IfThenElse(advance, hn::RotateRight<21>(db), d), kU32, &streams.state[3][first]);
  return hn::Add(hn::RotateRight<25>(hn::Add(a, d)), a);
}

HWY_INLINE auto next_vector(LaneStreams& streams, int first) {
  return next_vector(streams, first, hn::Eq(hn::Zero(kI32), hn::Zero(kI32)));
}

template <class Mask>
HWY_INLINE Bits next_bits(LaneStreams& streams, int first, const Pack<Mask>& live) {
  return {next_vector(streams, first, live.a), next_vector(streams, first + kVectorLanes, live.b),
          next_vector(streams, first + 2 * kVectorLanes, live.c),
          next_vector(streams, first + 3 * kVectorLanes, live.d)};
}

/// Adding this to a float of a size below 2^22 leaves its nearest integer in the low bits of the sum.
inline constexpr float kRounder = 0x1.8p23F;

/// For -126 < x <= 0, with a relative error below 3e-7.
HWY_INLINE Floats exp2(const Floats& x) {
  const Floats rounded = x + splat(kRounder);
  const Floats fraction = polynomial(x - (rounded - splat(kRounder)), 1.339086337e-03F, 9.676031919e-03F,
                                     5.550357114e-02F, 2.402210749e-01F, 6.931471880e-01F, 1.000000075F);
  return as_floats(as_bits(fraction) + shift_left<23>(as_bits(rounded)));
}

/// AVX-512 has a look-up among 16 floats, and an estimate of 1 / sqrt(x) to 14 bits, each as one quick instruction.
inline constexpr bool kHasWideVectors = kVectorLanes == kOctaves;

/// 1 / sqrt(x), with a relative error below 2e-7.
HWY_INLINE Floats inverse_root(const Floats& x) {
  if constexpr (!kHasWideVectors) return splat(1.0F) / square_root(x);
  const Floats rough = rough_inverse_root(x);
  return multiply_add(subtract_product(x * rough, rough, splat(1.0F)), rough * splat(0.5F),
                      rough);  // Newton's step
}

/// For positive normal x.
HWY_INLINE Floats log2(const Floats& x) {
  const Ints raw = as_ints(x);
  const Ints exponent = shift_right<23>(raw - splat(0x3F3504F3));  // the bits of sqrt(1/2)
  const Floats m = as_floats(raw - shift_left<23>(exponent)) - splat(1.0F);
  const Floats slope = polynomial(m, -1.427597345e-01F, 2.326525789e-01F, -2.492718221e-01F, 2.872888824e-01F,
                                  -3.602251825e-01F, 4.809167080e-01F, -7.213529314e-01F, 1.442694995F);
  return multiply_add(slope, m, to_floats(exponent));
}

/// normal_quantile is within 2e-6 of the truth wherever its result is smaller than this in size.
inline constexpr float kNormalLimit = 3.66F;

/// The standard normal quantile of tail / 2^32, for a tail of up to 2^31.
HWY_INLINE Floats lower_quantile_by_logarithm(const Floats& tail) {
  const Floats tails = polynomial(tail, 0x1p-31F, 0x1p-32F);
  const Floats depth = greater(log2(tails * (splat(2.0F) - tails)), splat(-11.0F));
  const Floats scale = polynomial(splat(-5.5F) - depth, 1.616821126e-11F, -5.804746061e-11F, -2.666340035e-09F,
                                  2.802839619e-08F, 3.359052524e-08F, -3.639785430e-06F, 4.363577330e-05F,
                                  -1.405033819e-04F, -4.810640522e-03F, 2.264790777e-01F, 2.567739799F);
  return scale * (tails - splat(1.0F));
}

/// The same from kNormalOctaves, in half the instructions.
HWY_INLINE Floats lower_quantile_by_octave(const Floats& tail) {
  constexpr auto kLeast = static_cast<float>(1U << kFirstOctave);
  constexpr int32_t kMantissa = 0x7FFFFF;
  const Ints raw = as_ints(greater(tail, splat(kLeast)));
  const Ints octave = shift_right<23>(raw - as_ints(splat(kLeast)));
  const Floats within = as_floats((raw & splat(kMantissa)) | as_ints(splat(1.0F))) - splat(kOctaveMiddle);
  Floats sum = look_up(kNormalOctaves.front().data(), octave);
  HWY_UNROLL(8)
  for (size_t term = 1; term < kNormalOctaves.size(); ++term)
    sum = multiply_add(sum, within, look_up(kNormalOctaves[term].data(), octave));
  return sum;
}

/// The standard normal quantile of bits / 2^32.
HWY_INLINE Floats normal_quantile(const Bits& bits) {
  const Ints raw = as_ints(bits);
  const Floats tail = to_floats(raw ^ shift_right<31>(raw));
  const Floats lower = kHasWideVectors ? lower_quantile_by_octave(tail) : lower_quantile_by_logarithm(tail);
  return lower ^ (as_floats(bits) & splat(-0.0F));
}

}  // namespace moecarlo::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
