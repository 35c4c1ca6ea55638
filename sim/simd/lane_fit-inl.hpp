// Compiled once for each instruction set, so it has Highway's toggling guard.
#if defined(MOECARLO_SIMD_LANE_FIT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOECARLO_SIMD_LANE_FIT_INL
#undef MOECARLO_SIMD_LANE_FIT_INL
#else
#define MOECARLO_SIMD_LANE_FIT_INL
#endif

#include "sim/routing/fit.hpp"
#include "sim/simd/lane_popularity-inl.hpp"

// The fit of fit.cpp for one vector of popularities, each near one whose weights are known. From so near, L-BFGS
// needs no line search, and so no logarithm. A lane's result never depends on its neighbours.
HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

class LaneFit {
 public:
  /// Fits the lanes from `first`, and returns which of them converged.
  auto run(const Weights& base, std::span<const double> base_popularity, std::span<const Reals> popularity,
           int first) {
    constexpr int kMaxRounds = 100;
    router_ = base.router.simplified();
    experts_ = popularity.size();
    for (Vectors* array : {&take_, &skip_, &target_, &gradient_, &scaling_, &step_}) array->resize(experts_);
    start(base, base_popularity, popularity, first);
    for (int round = 0;; ++round) {
      const auto converged = evaluate(round);
      if (hn::AllTrue(kF64, converged) || round == kMaxRounds) return converged;
      find_step(round);
      take_step(round, converged);
    }
  }

  [[nodiscard]] HWY_INLINE RealVector skip(size_t expert) const { return skip_[expert]; }
  [[nodiscard]] HWY_INLINE RealVector take(size_t expert) const { return take_[expert]; }

 private:
  static constexpr int kHistory = 3;
  static constexpr double kTiny = 1e-290;
  struct Move {
    Vectors step;
    Vectors drop;  ///< of the gradient
    Vectors over_curvature;
  };

  HWY_INLINE void set_weights(size_t expert, RealVector taken, RealVector skipped) {
    const RealVector scale = real(1) / (taken + skipped);
    skip_.set(expert, skipped * scale);
    take_.set(expert, taken * scale);
  }

  /// Each expert keeps the ratio of its odds to its popularity's that it has in the base.
  void start(const Weights& base, std::span<const double> base_popularity, std::span<const Reals> popularity,
             int first) {
    for (size_t e = 0; e < experts_; ++e) {
      RealVector target = hn::Load(kF64, &popularity[e][first]);
      target = hn::IfThenElse(target > real(1 - kAlwaysWithin), real(1),
                              hn::IfThenZeroElse(target < real(kNeverBelow), target));
      target_.set(e, target);
      const bool is_free = base.take[e] > 0 && base.skip[e] > 0;
      set_weights(e, target * real(is_free ? base.take[e] * (1 - base_popularity[e]) : 1),
                  (real(1) - target) * real(is_free ? base.skip[e] * base_popularity[e] : 1));
    }
  }

  /// Sets the gradient, and completes the last move. A NaN is not converged.
  decltype(real(0) < real(0)) evaluate(int round) {
    found_.work_out(router_, take_, skip_);
    auto converged = real(0) < real(1);
    Move* last = round > 0 ? &history_[(round - 1) % kHistory] : nullptr;
    RealVector curvature = real(0);
    for (size_t e = 0; e < experts_; ++e) {
      const RealVector target = target_[e];
      const RealVector too_few = target * found_.missed[e];
      const RealVector too_many = (real(1) - target) * found_.taken[e];
      const RealVector gradient = too_few - too_many;
      converged = hn::And(converged,
                          hn::Abs(gradient) <= real(kFitTolerance) * target * (real(1) - target) + real(kFitFloor));
      // With this scaling, a step alone would make each expert's odds right if the others stood still.
      scaling_.set(e, real(2) / (too_few + too_many + real(kTiny)));
      if (last != nullptr) {
        last->drop.set(e, gradient_[e] - gradient);
        curvature += last->step[e] * last->drop[e];
      }
      gradient_.set(e, gradient);
    }
    if (last != nullptr)
      last->over_curvature.set(0, hn::IfThenElseZero(curvature > real(kTiny), real(1) / curvature));
    return converged;
  }

  /// Four sums run side by side, since each addition must wait for the one before.
  [[nodiscard]] HWY_INLINE RealVector dot(const Vectors& x, const Vectors& y) const {
    RealVector a = real(0);
    RealVector b = a;
    RealVector c = a;
    RealVector d = a;
    size_t e = 0;
    for (; e + 4 <= experts_; e += 4) {
      a += x[e] * y[e];
      b += x[e + 1] * y[e + 1];
      c += x[e + 2] * y[e + 2];
      d += x[e + 3] * y[e + 3];
    }
    for (; e < experts_; ++e) a += x[e] * y[e];
    return (a + b) + (c + d);
  }

  /// Under a group limit, a group's experts gain about twice as much when all of them rise as when one does, since
  /// the group is then kept more often. Allowing for that saves a fifth of the rounds.
  void scale_step() {
    const double damping = router_.limits_groups() ? 0.4 : 0;
    const size_t size = router_.group_size();
    for (size_t first = 0; first < experts_; first += size) {
      RealVector rise = real(0);
      RealVector spread = real(kTiny);
      for (size_t e = first; e < first + size; ++e) {
        rise += step_[e];
        spread += target_[e] * (real(1) - target_[e]);
      }
      const RealVector common = real(damping) * rise / spread;
      for (size_t e = first; e < first + size; ++e) step_.set(e, step_[e] * scaling_[e] - common);
    }
  }

  /// The two-loop recursion.
  void find_step(int round) {
    const int oldest = std::max(0, round - kHistory);
    shares_.resize(kHistory);
    step_ = gradient_;
    for (int i = round - 1; i >= oldest; --i) {
      const Move& move = history_[i % kHistory];
      const RealVector share = dot(move.step, step_) * move.over_curvature[0];
      shares_.set(i % kHistory, share);
      for (size_t e = 0; e < experts_; ++e) step_.set(e, step_[e] - share * move.drop[e]);
    }
    scale_step();
    for (int i = oldest; i < round; ++i) {
      const Move& move = history_[i % kHistory];
      const RealVector share = shares_[i % kHistory] - dot(move.drop, step_) * move.over_curvature[0];
      for (size_t e = 0; e < experts_; ++e) step_.add(e, share * move.step[e]);
    }
  }

  /// A step s in the log-odds multiplies them by (2 + s) / (2 - s), which is exp(s) to the second order.
  template <class Mask>
  void take_step(int round, Mask converged) {
    constexpr double kLongestStep = 1.2;
    RealVector longest = real(kLongestStep);
    for (size_t e = 0; e < experts_; ++e) longest = hn::Max(longest, hn::Abs(step_[e]));
    const RealVector length = real(kLongestStep) / longest;
    Move& move = history_[round % kHistory];
    move.step.resize(experts_);
    move.drop.resize(experts_);
    move.over_curvature.resize(1);
    for (size_t e = 0; e < experts_; ++e) {
      const RealVector step = step_[e] * length;
      const RealVector skipped = skip(e);
      const RealVector taken = take(e);
      move.step.set(e, step);
      set_weights(e, taken * (real(2) + step), skipped * (real(2) - step));
      skip_.set(e, hn::IfThenElse(converged, skipped, skip(e)));
      take_.set(e, hn::IfThenElse(converged, taken, take(e)));
    }
  }

  Router router_;
  size_t experts_ = 0;
  LanePopularity found_;
  Vectors take_;
  Vectors skip_;
  Vectors target_;
  Vectors gradient_;
  Vectors scaling_;
  Vectors step_;
  Vectors shares_;
  std::array<Move, kHistory> history_;
};

}  // namespace moecarlo::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
