// Compiled once for each instruction set, so it has Highway's toggling guard.
#if defined(MOECARLO_SIMD_LANE_FIT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOECARLO_SIMD_LANE_FIT_INL
#undef MOECARLO_SIMD_LANE_FIT_INL
#else
#define MOECARLO_SIMD_LANE_FIT_INL
#endif

#include <hwy/highway.h>

#include <vector>

#include "sim/routing/fit.hpp"

// The fit of fit.cpp for one vector of popularities, each near one whose weights are known. From so near, L-BFGS
// needs no line search, and so no logarithm. A lane's result never depends on its neighbours.
HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::CappedTag<double, kLaneGroup / 2> kF64;
inline constexpr int kRealLanes = hn::MaxLanes(kF64);
using RealVector = decltype(hn::Zero(kF64));

HWY_INLINE RealVector real(double value) { return hn::Set(kF64, value); }

/// An array of vectors, which std::vector could not hold on every target.
class Vectors {
 public:
  void resize(size_t size) { cells_.resize(size); }
  [[nodiscard]] HWY_INLINE RealVector operator[](size_t index) const {
    return hn::Load(kF64, cells_[index].data());
  }
  HWY_INLINE void set(size_t index, RealVector value) { hn::Store(value, kF64, cells_[index].data()); }
  HWY_INLINE void add(size_t index, RealVector value) { set(index, (*this)[index] + value); }

 private:
  struct alignas(kRealLanes * sizeof(double)) Cell : std::array<double, kRealLanes> {};
  std::vector<Cell> cells_;
};

class LaneFit {
 public:
  /// Fits the lanes from `first`, and returns which of them converged.
  auto run(const Tree& tree, const Weights& base, std::span<const double> base_popularity,
           std::span<const Reals> popularity, int first) {
    constexpr int kMaxRounds = 100;
    tree_ = &tree;
    experts_ = popularity.size();
    for (Vectors* array : {&target_, &gradient_, &scaling_, &step_}) array->resize(experts_);
    inside_.resize(tree.states().size());
    outside_.resize(tree.states().size());
    start(base, base_popularity, popularity, first);
    for (int round = 0;; ++round) {
      const auto converged = evaluate(round);
      if (hn::AllTrue(kF64, converged) || round == kMaxRounds) return converged;
      find_step(round);
      take_step(round, converged);
    }
  }

  [[nodiscard]] HWY_INLINE RealVector skip(size_t expert) const { return inside_[2 * expert]; }
  [[nodiscard]] HWY_INLINE RealVector take(size_t expert) const { return inside_[2 * expert + 1]; }

 private:
  static constexpr int kHistory = 8;
  static constexpr double kTiny = 1e-290;
  struct Move {
    Vectors step;
    Vectors drop;  ///< of the gradient
    Vectors over_curvature;
  };

  HWY_INLINE void set_weights(size_t expert, RealVector taken, RealVector skipped) {
    const RealVector scale = real(1) / (taken + skipped);
    inside_.set(2 * expert, skipped * scale);
    inside_.set(2 * expert + 1, taken * scale);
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

  void pass_up_and_down() {
    const auto& states = tree_->states();
    const Tree::Way* ways = tree_->ways().data();
    for (size_t s = 0; s < 2 * experts_; ++s) outside_.set(s, real(0));
    for (size_t s = 2 * experts_; s < states.size(); ++s) {
      RealVector sum = real(0);
      for (const Tree::Way& way : std::span(ways + states[s].first_way, states[s].ways))
        sum += inside_[way.left] * inside_[way.right];
      inside_.set(s, sum);
      outside_.set(s, real(0));
    }
    outside_.set(states.size() - 1, real(1) / inside_[states.size() - 1]);
    for (size_t s = states.size(); s-- > 2 * experts_;) {
      const RealVector above = outside_[s];
      for (const Tree::Way& way : std::span(ways + states[s].first_way, states[s].ways)) {
        outside_.add(way.left, above * inside_[way.right]);
        outside_.add(way.right, above * inside_[way.left]);
      }
    }
  }

  /// Sets the gradient, and completes the last move. A NaN is not converged.
  decltype(real(0) < real(0)) evaluate(int round) {
    pass_up_and_down();
    auto converged = real(0) < real(1);
    Move* last = round > 0 ? &history_[(round - 1) % kHistory] : nullptr;
    RealVector curvature = real(0);
    for (size_t e = 0; e < experts_; ++e) {
      const RealVector target = target_[e];
      const RealVector taken = outside_[2 * e + 1] * take(e);
      const RealVector missed = outside_[2 * e] * skip(e);
      const RealVector too_few = target * missed;
      const RealVector too_many = (real(1) - target) * taken;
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
    for (size_t e = 0; e < experts_; ++e) step_.set(e, step_[e] * scaling_[e]);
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
      inside_.set(2 * e, hn::IfThenElse(converged, skipped, skip(e)));
      inside_.set(2 * e + 1, hn::IfThenElse(converged, taken, take(e)));
    }
  }

  const Tree* tree_ = nullptr;
  size_t experts_ = 0;
  Vectors inside_;  ///< by state; the leaves' are the weights
  Vectors outside_;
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
