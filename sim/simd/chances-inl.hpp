// Compiled once for each instruction set, so it has Highway's toggling guard.
#if defined(MOECARLO_SIMD_CHANCES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOECARLO_SIMD_CHANCES_INL
#undef MOECARLO_SIMD_CHANCES_INL
#else
#define MOECARLO_SIMD_CHANCES_INL
#endif

#include <numbers>

#include "sim/simd/pack-inl.hpp"
#include "sim/simd/quantile.hpp"

// A binomial's chance as the kernels read it: one for all lanes, or one for each.
HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

struct SharedChance {
  const Chance* chance;

  [[nodiscard]] HWY_INLINE double exact(int /*lane*/) const { return chance->p; }
  [[nodiscard]] HWY_INLINE Floats p(int /*first*/) const { return splat(static_cast<float>(chance->p)); }
  /// What a float leaves of p.
  [[nodiscard]] HWY_INLINE Floats rest_of_p(int /*first*/) const {
    return splat(static_cast<float>(chance->p - static_cast<float>(chance->p)));
  }
  [[nodiscard]] HWY_INLINE Floats odds(int /*first*/) const {
    return splat(static_cast<float>(chance->p / (1 - chance->p)));
  }
  [[nodiscard]] HWY_INLINE Floats log2_q(int /*first*/) const { return splat(chance->log2_q); }
  [[nodiscard]] HWY_INLINE Ints flipped(int /*first*/) const { return splat(chance->flipped ? 1 : 0); }
};

class LaneChance {
 public:
  /// From each lane's weight of success and of failure. The loops are plain, for the compiler to vectorise.
  HWY_INLINE void set(const Reals& success, const Reals& failure, int first) {
    for (int lane = first; lane < first + kPackLanes; ++lane) {
      const double rarer = success[lane] < failure[lane] ? success[lane] : failure[lane];
      // A lane that no token can reach has no weight at all.
      const double p = rarer / (success[lane] + failure[lane] + kTiny);
      exact_[lane] = p;
      p_[lane] = static_cast<float>(p);
      rest_of_p_[lane] = static_cast<float>(p - p_[lane]);
      flipped_[lane] = static_cast<int32_t>(std::bit_cast<uint64_t>(failure[lane] - success[lane]) >> 63U);
    }
  }

  [[nodiscard]] HWY_INLINE double exact(int lane) const { return exact_[lane]; }
  [[nodiscard]] HWY_INLINE Floats p(int first) const { return load(p_, first); }
  [[nodiscard]] HWY_INLINE Floats rest_of_p(int first) const { return load(rest_of_p_, first); }
  [[nodiscard]] HWY_INLINE Floats odds(int first) const { return p(first) / (splat(1.0F) - p(first)); }
  /// log(1 - p) = -2 atanh(z) with z = p / (2 - p), which is at most 1/3. The relative error is below 2.5e-7.
  [[nodiscard]] HWY_INLINE Floats log2_q(int first) const {
    constexpr int kTerms = 7;
    const Floats z = p(first) / (splat(2.0F) - p(first));
    const auto coefficient = [](int term) { return static_cast<float>(-2 * std::numbers::log2e / (2 * term + 1)); };
    Floats sum = splat(coefficient(kTerms));
    for (int term = kTerms - 1; term >= 0; --term) sum = multiply_add(sum, z * z, splat(coefficient(term)));
    return sum * z;
  }
  [[nodiscard]] HWY_INLINE Ints flipped(int first) const { return load(flipped_, first); }

  static constexpr double kTiny = 1e-290;

 private:
  Reals exact_;
  LaneArray<float> p_;
  LaneArray<float> rest_of_p_;
  Counts flipped_;
};

}  // namespace moecarlo::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
