// Compiled once for each instruction set, so it has Highway's toggling guard.
#if defined(MOECARLO_SIMD_LANE_POPULARITY_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOECARLO_SIMD_LANE_POPULARITY_INL
#undef MOECARLO_SIMD_LANE_POPULARITY_INL
#else
#define MOECARLO_SIMD_LANE_POPULARITY_INL
#endif

#include <hwy/highway.h>

#include <vector>

#include "sim/shape.hpp"
#include "sim/simd/lanes.hpp"

// popularity_of for one vector of weights. It takes the experts one after another, and not as a tree, whose loops
// are so short and uneven that a processor spends most of its time on guessing their ends wrongly.
HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::CappedTag<double, kLaneGroup / 2> kF64;
inline constexpr int kRealLanes = hn::MaxLanes(kF64);
using RealVector = decltype(hn::Zero(kF64));

HWY_INLINE RealVector real(double value) { return hn::Set(kF64, value); }

struct alignas(kRealLanes * sizeof(double)) RealCell : std::array<double, kRealLanes> {};

/// Vectors in memory. A loop that holds one need not read the address again after each store.
struct VectorSpan {
  RealCell* cells;

  [[nodiscard]] HWY_INLINE RealVector operator[](size_t index) const { return hn::Load(kF64, cells[index].data()); }
  HWY_INLINE void set(size_t index, RealVector value) const { hn::Store(value, kF64, cells[index].data()); }
  HWY_INLINE void add(size_t index, RealVector value) const { set(index, (*this)[index] + value); }
};

/// An array of vectors, which std::vector could not hold on every target.
class Vectors {
 public:
  void resize(size_t size) { cells_.resize(size); }
  [[nodiscard]] HWY_INLINE VectorSpan from(size_t index) { return {cells_.data() + index}; }
  [[nodiscard]] HWY_INLINE RealVector operator[](size_t index) const {
    return hn::Load(kF64, cells_[index].data());
  }
  HWY_INLINE void set(size_t index, RealVector value) { from(0).set(index, value); }
  HWY_INLINE void add(size_t index, RealVector value) { from(0).add(index, value); }

 private:
  std::vector<RealCell> cells_;
};

/// A weight "before" is that of all the ways to make so many picks among the earlier experts or groups. A weight
/// "after" is that of all the ways to complete them, over the weight of all subsets.
class LanePopularity {
 public:
  Vectors taken;  ///< by expert: the probability that a token picks it
  Vectors missed;

  void work_out(const Router& router, const Vectors& take, const Vectors& skip) {
    counts_ = router.top_k + 1;
    kept_ = router.groups_kept;
    const size_t size = router.group_size();
    const size_t groups = router.groups;
    const size_t table = (kept_ + 1) * counts_;
    for (Vectors* array : {&taken, &missed}) array->resize(router.experts);
    before_expert_.resize(groups * (size + 1) * counts_);
    before_group_.resize((groups + 1) * table);
    after_group_.resize(table);
    after_expert_.resize(counts_);
    const auto before = [&](size_t group, size_t expert)
                            HWY_ATTR { return before_expert_.from((group * (size + 1) + expert) * counts_); };

    start(before_group_.from(0), table);
    for (size_t group = 0; group < groups; ++group) {
      start(before(group, 0), counts_);
      for (size_t i = 0, e = group * size; i < size; ++i, ++e)
        add_expert(take[e], skip[e], before(group, i), before(group, i + 1));
      add_group(before(group, size), before_group_.from(group * table), before_group_.from((group + 1) * table));
    }
    RealVector total = real(0);
    for (size_t used = 0; used <= kept_; ++used)
      total += before_group_[groups * table + used * counts_ + router.top_k];
    const RealVector share = real(1) / total;
    for (size_t cell = 0; cell < table; ++cell) after_group_.set(cell, (cell + 1) % counts_ == 0 ? share : real(0));
    for (size_t group = groups; group-- > 0;) {
      remove_group(before(group, size), before_group_.from(group * table));
      for (size_t i = size, e = (group + 1) * size; i-- > 0;) {
        --e;
        remove_expert(e, take[e], skip[e], before(group, i));
      }
    }
  }

 private:
  static HWY_INLINE void start(VectorSpan weights, size_t size) {
    for (size_t cell = 0; cell < size; ++cell) weights.set(cell, real(cell == 0 ? 1 : 0));
  }

  HWY_INLINE void add_expert(RealVector take, RealVector skip, VectorSpan without, VectorSpan with) const {
    RealVector fewer = real(0);
    for (size_t picks = 0, end = counts_; picks < end; ++picks) {
      const RealVector own = without[picks];
      with.set(picks, own * skip + fewer * take);
      fewer = own;
    }
  }

  /// The tables are by the groups used, and then by the picks.
  HWY_INLINE void add_group(VectorSpan group, VectorSpan without, VectorSpan with) const {
    const size_t counts = counts_;
    for (size_t used = 0; used <= kept_; ++used) {
      for (size_t picks = 0, cell = used * counts; picks < counts; ++picks, ++cell) {
        RealVector sum = without[cell] * group[0];
        for (size_t own = 1; used > 0 && own + used <= picks + 1; ++own)
          sum += without[cell - counts - own] * group[own];
        with.set(cell, sum);
      }
    }
  }

  /// Moves after_group_ to before this group, and sets after_expert_ to what comes after its last expert.
  HWY_INLINE void remove_group(VectorSpan group, VectorSpan before) {
    const size_t counts = counts_;
    const VectorSpan after = after_group_.from(0);
    const VectorSpan outside = after_expert_.from(0);
    for (size_t own = 0; own < counts; ++own) outside.set(own, real(0));
    for (size_t used = 0; used <= kept_; ++used) {
      for (size_t picks = used, cell = used * counts + picks; picks < (used == 0 ? 1 : counts); ++picks, ++cell) {
        outside.add(0, before[cell] * after[cell]);
        RealVector sum = after[cell] * group[0];
        for (size_t own = 1; used < kept_ && picks + own < counts; ++own) {
          outside.add(own, before[cell] * after[cell + counts + own]);
          sum += after[cell + counts + own] * group[own];
        }
        after.set(cell, sum);
      }
    }
  }

  HWY_INLINE void remove_expert(size_t expert, RealVector take, RealVector skip, VectorSpan before) {
    const VectorSpan after = after_expert_.from(0);
    RealVector if_taken = real(0);
    RealVector if_skipped = real(0);
    RealVector more = real(0);
    for (size_t picks = counts_; picks-- > 0;) {
      const RealVector own = after[picks];
      if_taken += before[picks] * more;
      if_skipped += before[picks] * own;
      after.set(picks, own * skip + more * take);
      more = own;
    }
    taken.set(expert, if_taken * take);
    missed.set(expert, if_skipped * skip);
  }

  size_t counts_ = 0;  ///< of picks, from 0 to top_k
  size_t kept_ = 0;
  Vectors before_expert_;  ///< within its group
  Vectors before_group_;
  Vectors after_expert_;
  Vectors after_group_;
};

}  // namespace moecarlo::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
