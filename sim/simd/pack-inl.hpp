// Compiled once for each instruction set, so it has Highway's toggling guard.
#if defined(MOECARLO_SIMD_PACK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOECARLO_SIMD_PACK_INL
#undef MOECARLO_SIMD_PACK_INL
#else
#define MOECARLO_SIMD_PACK_INL
#endif

#include <hwy/highway.h>

#include "sim/simd/lanes.hpp"

// Four vectors that are worked on together. A binomial draw is one long chain of dependent operations, and a
// processor overlaps four such chains only if their instructions alternate.
HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::CappedTag<float, kLaneGroup> kF32;
inline constexpr hn::CappedTag<int32_t, kLaneGroup> kI32;
inline constexpr hn::CappedTag<uint32_t, kLaneGroup> kU32;
inline constexpr int kVectorLanes = hn::MaxLanes(kF32);
inline constexpr int kPackLanes = 4 * kVectorLanes;

template <class Vector>
struct Pack {
  Vector a, b, c, d;
};
using Floats = Pack<decltype(hn::Zero(kF32))>;
using Ints = Pack<decltype(hn::Zero(kI32))>;
using Bits = Pack<decltype(hn::Zero(kU32))>;

template <class Vector>
HWY_INLINE Pack<Vector> pack_of(Vector a, Vector b, Vector c, Vector d) {
  return {a, b, c, d};
}

// Each line below defines a function of packs by an expression in the vectors x, y and z. Highway's operations are
// sets of overloads, which only a macro can take.
#undef MOECARLO_UNARY
#undef MOECARLO_BINARY
#undef MOECARLO_TERNARY
// clang-format off
#define MOECARLO_UNARY(name, expression) \
  template <int kShift = 0, class X> HWY_INLINE auto name(const Pack<X>& p) { \
    const auto one = [](X x) HWY_ATTR { return expression; }; \
    return pack_of(one(p.a), one(p.b), one(p.c), one(p.d)); }
#define MOECARLO_BINARY(name, expression) \
  template <class X> HWY_INLINE auto name(const Pack<X>& p, const Pack<X>& q) { \
    const auto one = [](X x, X y) HWY_ATTR { return expression; }; \
    return pack_of(one(p.a, q.a), one(p.b, q.b), one(p.c, q.c), one(p.d, q.d)); }
#define MOECARLO_TERNARY(name, expression) \
  template <class X, class Y> HWY_INLINE auto name(const Pack<X>& p, const Pack<Y>& q, const Pack<Y>& r) { \
    const auto one = [](X x, Y y, Y z) HWY_ATTR { return expression; }; \
    return pack_of(one(p.a, q.a, r.a), one(p.b, q.b, r.b), one(p.c, q.c, r.c), one(p.d, q.d, r.d)); }

MOECARLO_UNARY(magnitude, hn::Abs(x))
MOECARLO_UNARY(square_root, hn::Sqrt(x))
MOECARLO_UNARY(rough_inverse_root, hn::ApproximateReciprocalSqrt(x))
MOECARLO_UNARY(to_floats, hn::ConvertTo(kF32, x))
MOECARLO_UNARY(as_floats, hn::BitCast(kF32, x))
MOECARLO_UNARY(as_ints, hn::BitCast(kI32, x))
MOECARLO_UNARY(as_bits, hn::BitCast(kU32, x))
MOECARLO_UNARY(shift_left, hn::ShiftLeft<kShift>(x))
MOECARLO_UNARY(shift_right, hn::ShiftRight<kShift>(x))
MOECARLO_BINARY(operator+, hn::Add(x, y))
MOECARLO_BINARY(operator-, hn::Sub(x, y))
MOECARLO_BINARY(operator*, hn::Mul(x, y))
MOECARLO_BINARY(operator/, hn::Div(x, y))
MOECARLO_BINARY(operator&, hn::And(x, y))
MOECARLO_BINARY(operator|, hn::Or(x, y))
MOECARLO_BINARY(operator^, hn::Xor(x, y))
MOECARLO_BINARY(operator<, hn::Lt(x, y))
MOECARLO_BINARY(operator>, hn::Gt(x, y))
MOECARLO_BINARY(lesser, hn::Min(x, y))
MOECARLO_BINARY(greater, hn::Max(x, y))
MOECARLO_TERNARY(multiply_add, hn::MulAdd(x, y, z))
MOECARLO_TERNARY(multiply_subtract, hn::MulSub(x, y, z))
MOECARLO_TERNARY(subtract_product, hn::NegMulAdd(x, y, z))  // z - x y
MOECARLO_TERNARY(choose, hn::IfThenElse(hn::RebindMask(hn::DFromV<Y>(), x), y, z))
// clang-format on

template <class T>
HWY_INLINE auto splat(T value) {
  const auto vector = hn::Set(hn::CappedTag<T, kLaneGroup>(), value);
  return pack_of(vector, vector, vector, vector);
}

template <class T>
HWY_INLINE auto load(const LaneArray<T>& row, int first) {
  constexpr hn::CappedTag<T, kLaneGroup> kTag;
  const auto at = [&](int index) HWY_ATTR { return hn::Load(kTag, &row[first + index * kVectorLanes]); };
  return pack_of(at(0), at(1), at(2), at(3));
}

template <class Vector, class T>
HWY_INLINE void store(const Pack<Vector>& values, LaneArray<T>& row, int first) {
  constexpr hn::CappedTag<T, kLaneGroup> kTag;
  hn::Store(values.a, kTag, &row[first]);
  hn::Store(values.b, kTag, &row[first + kVectorLanes]);
  hn::Store(values.c, kTag, &row[first + 2 * kVectorLanes]);
  hn::Store(values.d, kTag, &row[first + 3 * kVectorLanes]);
}

/// The entries at these places of a table that is one vector long.
HWY_INLINE Floats look_up(const float* table, const Ints& places) {
  const auto entries = hn::Load(kF32, table);
  const auto at = [&](auto place)
                      HWY_ATTR { return hn::TableLookupLanes(entries, hn::IndicesFromVec(kF32, place)); };
  return pack_of(at(places.a), at(places.b), at(places.c), at(places.d));
}

template <class Vector, class T>
HWY_INLINE bool any_above(const Pack<Vector>& x, T bound) {
  constexpr hn::CappedTag<T, kLaneGroup> kTag;
  return !hn::AllFalse(kTag, hn::Gt(hn::Max(hn::Max(x.a, x.b), hn::Max(x.c, x.d)), hn::Set(kTag, bound)));
}

HWY_INLINE bool any_negative(const Ints& x) {
  return !hn::AllFalse(kI32, hn::Lt(hn::Or(hn::Or(x.a, x.b), hn::Or(x.c, x.d)), hn::Zero(kI32)));
}

}  // namespace moecarlo::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
