#include "sim/simd/weight_kernels.hpp"

#include <cmath>
#include <numbers>

#include "sim/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sim/simd/weight_kernels.cpp"
#include <hwy/foreach_target.h>

#include "sim/simd/lane_fit-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

// The functions of single numbers have no branches, so that the compiler vectorises the loops that call them.
// Their series have enough terms for double precision.

constexpr unsigned kMantissaBits = 52;

/// 1 / i!.
constexpr auto kOverFactorial = [] {
  std::array<double, 20> values{1};
  for (size_t i = 1; i < values.size(); ++i) values[i] = values[i - 1] / static_cast<double>(i);
  return values;
}();

/// The sum of x^i / (kFirst + kStride i)!.
template <int kFirst, int kStride, int kTerms>
HWY_INLINE double factorial_series(double x) {
  double sum = 0;
  HWY_UNROLL(16)
  for (int i = kTerms - 1; i >= 0; --i) sum = sum * x + kOverFactorial[kFirst + kStride * i];
  return sum;
}

/// For |x| < 700.
HWY_INLINE double exponential(double x) {
  constexpr double kRounder = 0x1.8p52;  // adding it leaves the nearest integer in the low bits
  const double shifted = x * std::numbers::log2e + kRounder;
  const double rest = x - (shifted - kRounder) * std::numbers::ln2;
  return std::bit_cast<double>(std::bit_cast<uint64_t>(factorial_series<0, 1, 13>(rest)) +
                               (std::bit_cast<uint64_t>(shifted) << kMantissaBits));
}

/// For a positive normal x.
HWY_INLINE double logarithm(double x) {
  constexpr int kTerms = 10;
  constexpr uint64_t kBias = 1023;
  constexpr auto kLeast = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  const uint64_t biased = (std::bit_cast<uint64_t>(x) - kLeast + (kBias << kMantissaBits)) >> kMantissaBits;
  const auto mantissa = std::bit_cast<double>(std::bit_cast<uint64_t>(x) - ((biased - kBias) << kMantissaBits));
  const double exponent = std::bit_cast<double>(std::bit_cast<uint64_t>(0x1p52) | biased) - (0x1p52 + kBias);
  const double z = (mantissa - 1) / (mantissa + 1);
  double sum = 0;
  HWY_UNROLL(16)
  for (int i = kTerms - 1; i >= 0; --i) sum = sum * (z * z) + 2.0 / (2 * i + 1);
  return sum * z + exponent * std::numbers::ln2;
}

/// Uniform on (0, 1), from the high bits.
HWY_INLINE double uniform(uint64_t bits) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(1.0) | bits >> (64 - kMantissaBits)) - (1 - 0x1p-53);
}

// Box and Muller's method (Annals of Mathematical Statistics 29(2), 1958). The angle lies in the quarter circle
// about the x axis, and two spare bits reflect it into the other three.
void normals_kernel(StreamKey key, double deviation, std::span<double> values) {
  constexpr uint64_t kWeyl = 0x9E3779B97F4A7C15ULL;  // SplitMix64's step
  for (size_t first = 0; first < values.size(); first += size_t{2} * kLanes) {
    std::array<double, size_t{2} * kLanes> pairs;  // NOLINT(*-member-init)
    for (size_t i = 0; i < kLanes; ++i) {
      const uint64_t radial = mix(key.value + (first + 2 * i) * kWeyl);
      const uint64_t angular = mix(key.value + (first + 2 * i + 1) * kWeyl);
      const double radius = deviation * std::sqrt(-2 * logarithm(uniform(radial)));
      const double angle = (uniform(angular) - 0.5) * (std::numbers::pi / 2);
      const uint64_t x = std::bit_cast<uint64_t>(radius * factorial_series<0, 2, 9>(-angle * angle)) ^ angular
                                                                                                           << 63U;
      const auto y = std::bit_cast<uint64_t>(radius * angle * factorial_series<1, 2, 8>(-angle * angle));
      const uint64_t swap = (x ^ y) & -(radial & 1U);
      pairs[i] = std::bit_cast<double>(x ^ swap);
      pairs[kLanes + i] = std::bit_cast<double>(y ^ swap);
    }
    std::copy_n(pairs.begin(), std::min(pairs.size(), values.size() - first), &values[first]);
  }
}

void drift_kernel(std::span<const double> base, double deviation, int top_k, int lanes, std::span<Reals> paths) {
  const auto width = static_cast<int>(round_up(lanes, kLaneGroup));
  for (size_t e = 0; e < base.size(); ++e) {
    const double load = base[e];
    for (int lane = 0; lane < width; ++lane) paths[e][lane] = load * exponential(deviation * paths[e][lane]);
  }
  for (int first = 0; first < width; first += kRealLanes) {
    // Capping some experts raises the others, which may cap more. A lane that is done finds the same scale again.
    RealVector scale = real(0);
    for (RealVector before = real(-1);;) {
      RealVector capped = real(0);
      RealVector rest = real(0);
      for (const Reals& loads : paths) {
        const RealVector load = hn::Load(kF64, &loads[first]);
        const auto is_capped = load * scale >= real(1);
        capped += hn::IfThenElseZero(is_capped, real(1));
        rest += hn::IfThenZeroElse(is_capped, load);
      }
      if (hn::AllFalse(kF64, capped > before)) break;
      before = capped;
      scale = hn::IfThenElse(rest > real(0), hn::Max(scale, (real(top_k) - capped) / rest), scale);
    }
    for (Reals& loads : paths)
      hn::Store(hn::Min(real(1), hn::Load(kF64, &loads[first]) * scale), kF64, &loads[first]);
  }
}

void fit_kernel(const Weights& base, std::span<const double> base_popularity, std::span<const Reals> popularity,
                LaneWeights& weights, Counts& failed) {
  LaneFit fit;
  Reals fitted{};
  for (int first = 0; first < weights.lanes; first += kRealLanes) {
    hn::Store(hn::IfThenElseZero(fit.run(base, base_popularity, popularity, first), real(1)), kF64, &fitted[first]);
    for (size_t e = 0; e < popularity.size(); ++e) {
      hn::Store(fit.take(e), kF64, &weights.take[e][first]);
      hn::Store(fit.skip(e), kF64, &weights.skip[e][first]);
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) failed[lane] = lane < weights.lanes && fitted[lane] == 0 ? 1 : 0;
}

void states_kernel(const Tree& tree, const LaneWeights& weights, Reals* inside) {
  constexpr int kTogether = 2 * kRealLanes;
  const auto& states = tree.states();
  const size_t experts = weights.take.size();
  for (size_t e = 0; e < experts; ++e) {
    inside[2 * e] = weights.skip[e];
    inside[2 * e + 1] = weights.take[e];
  }
  for (size_t s = 2 * experts; s < states.size(); ++s) {
    for (int first = 0; first < weights.lanes; first += kTogether) {
      RealVector low = real(0);
      RealVector high = real(0);
      for (const Tree::Way& way : std::span(tree.ways()).subspan(states[s].first_way, states[s].ways)) {
        const double* left = &inside[way.left][first];
        const double* right = &inside[way.right][first];
        low += hn::Load(kF64, left) * hn::Load(kF64, right);
        high += hn::Load(kF64, left + kRealLanes) * hn::Load(kF64, right + kRealLanes);
      }
      hn::Store(low, kF64, &inside[s][first]);
      hn::Store(high, kF64, &inside[s][first + kRealLanes]);
    }
  }
}

}  // namespace moecarlo::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moecarlo {

HWY_EXPORT(normals_kernel);
HWY_EXPORT(drift_kernel);
HWY_EXPORT(fit_kernel);
HWY_EXPORT(states_kernel);

void draw_normals(StreamKey key, double deviation, std::span<double> values) {
  HWY_DYNAMIC_DISPATCH(normals_kernel)(key, deviation, values);
}

void drift_popularity(std::span<const double> base, double deviation, int top_k, int lanes,
                      std::span<Reals> paths) {
  HWY_DYNAMIC_DISPATCH(drift_kernel)(base, deviation, top_k, lanes, paths);
}

void fit_lanes(const Weights& base, std::span<const double> base_popularity, std::span<const Reals> popularity,
               LaneWeights& weights, Counts& failed) {
  HWY_DYNAMIC_DISPATCH(fit_kernel)(base, base_popularity, popularity, weights, failed);
}

void weigh_states(const Tree& tree, const LaneWeights& weights, Reals* inside) {
  HWY_DYNAMIC_DISPATCH(states_kernel)(tree, weights, inside);
}

}  // namespace moecarlo
#endif
