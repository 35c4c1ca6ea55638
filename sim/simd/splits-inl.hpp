// Compiled once for each instruction set, so it has Highway's toggling guard.
#if defined(MOECARLO_SIMD_SPLITS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef MOECARLO_SIMD_SPLITS_INL
#undef MOECARLO_SIMD_SPLITS_INL
#else
#define MOECARLO_SIMD_SPLITS_INL
#endif

#include <cmath>
#include <vector>

#include "sim/simd/binomial-inl.hpp"
#include "sim/simd/kernels.hpp"

// The multinomials that send tokens down the tree, for one pack of lanes.
HWY_BEFORE_NAMESPACE();
namespace moecarlo::HWY_NAMESPACE {

/// The odds of one split's branches, where all lanes have the same weights.
class SharedOdds {
 public:
  HWY_INLINE void start(std::span<const Branch> branches, int /*first*/) { branches_ = branches; }
  [[nodiscard]] HWY_INLINE SharedChance chance(size_t branch) const { return {&branches_[branch].chance}; }
  HWY_INLINE void start_singly(size_t branch) { scale_ = 0x1p32 / branches_[branch].reach; }
  /// A single token passes the branch by if its signed random number is above this.
  [[nodiscard]] HWY_INLINE Ints bound(size_t branch) const {
    const auto later =
        static_cast<int64_t>(branches_[branch + 1].reach * scale_ + 0.5);  // NOLINT(*-roundings): >= 0
    return splat(static_cast<int32_t>(INT32_MAX - std::min<int64_t>(later, UINT32_MAX)));
  }

 private:
  std::span<const Branch> branches_;
  double scale_ = 0;
};

/// The same where each lane has weights of its own. Each is worked out when a class first needs it.
class LaneOdds {
 public:
  explicit LaneOdds(const Reals* inside) : inside_(inside) {}

  HWY_INLINE void start(std::span<const Branch> branches, int first) {
    branches_ = branches;
    first_ = first;
    weighed_ = false;
    chances_set_ = 0;
  }

  [[nodiscard]] HWY_INLINE const LaneChance& chance(size_t branch) {
    weigh();
    if (branch == chances_set_) {
      work_[branch].chance.set(work_[branch].own, work_[branch + 1].reach, first_);
      ++chances_set_;
    }
    return work_[branch].chance;
  }

  HWY_INLINE void start_singly(size_t branch) {
    weigh();
    const Reals& reach = work_[branch].reach;
    for (int lane = first_; lane < first_ + kPackLanes; ++lane)
      scale_[lane] = 0x1p32 / (reach[lane] + LaneChance::kTiny);
  }

  [[nodiscard]] HWY_INLINE Ints bound(size_t branch) const {
    // Adding this leaves a number's nearest integer in the low bits of the sum.
    constexpr double kRounder = 0x1p52;
    const Reals& later = work_[branch + 1].reach;
    Counts bounds;
    for (int lane = first_; lane < first_ + kPackLanes; ++lane) {
      const uint64_t rounded =
          std::bit_cast<uint64_t>(later[lane] * scale_[lane] + kRounder) - std::bit_cast<uint64_t>(kRounder);
      bounds[lane] = static_cast<int32_t>(INT32_MAX - (rounded - (rounded >> 32U)));
    }
    return load(bounds, first_);
  }

 private:
  struct Work {
    Reals own;
    Reals reach;  ///< the weight of this branch and the later ones
    LaneChance chance;
  };

  HWY_INLINE void weigh() {
    if (weighed_) return;
    weighed_ = true;
    if (work_.size() <= branches_.size()) work_.resize(branches_.size() + 1);
    constexpr hn::CappedTag<double, kLaneGroup / 2> kF64;
    for (int lane = first_; lane < first_ + kPackLanes; lane += hn::MaxLanes(kF64)) {
      auto reach = hn::Zero(kF64);
      for (size_t b = branches_.size(); b-- > 0;) {
        const auto own = hn::Mul(hn::Load(kF64, &inside_[branches_[b].left_state][lane]),
                                 hn::Load(kF64, &inside_[branches_[b].right_state][lane]));
        reach = hn::Add(reach, own);
        hn::Store(own, kF64, &work_[b].own[lane]);
        hn::Store(reach, kF64, &work_[b].reach[lane]);
      }
    }
  }

  Reals scale_{};
  const Reals* inside_;
  std::span<const Branch> branches_;
  std::vector<Work> work_;
  size_t chances_set_ = 0;
  int first_ = 0;
  bool weighed_ = false;
};

/// Where one class's tokens go.
struct Targets {
  Counts* left;
  Counts* right;
  int first;

  HWY_INLINE void add(const Branch& branch, const Ints& tokens) const {
    if (branch.left != kNoRow) store(load(left[branch.left], first) + tokens, left[branch.left], first);
    if (branch.right != kNoRow) store(load(right[branch.right], first) + tokens, right[branch.right], first);
  }
};

/// Sends a few tokens down the branches from `start` on, each by a uniform number of its own.
template <class Odds>
HWY_INLINE void split_singly(LaneStreams& streams, Ints tokens, std::span<const Branch> branches, size_t start,
                             Odds& odds, const Targets& targets) {
  const Ints no_token = splat(INT32_MIN);
  const Ints zero = splat(0);
  const Ints one = splat(1);
  odds.start_singly(start);
  // Two tokens of each lane go in a round.
  do {
    const Ints first_draw =
        choose(tokens > zero, as_ints(next_bits(streams, targets.first, tokens > zero)), no_token);
    const Ints second_draw =
        choose(tokens > one, as_ints(next_bits(streams, targets.first, tokens > one)), no_token);
    Ints arriving = lesser(tokens, splat(2));
    tokens = tokens - arriving;
    size_t b = start;
    for (; b + 1 < branches.size() && (b < start + 3 || any_above(arriving, 0)); ++b) {
      const Ints bound = odds.bound(b);
      const Ints passing = choose(first_draw > bound, one, zero) + choose(second_draw > bound, one, zero);
      targets.add(branches[b], arriving - passing);
      arriving = passing;
    }
    targets.add(branches[b], arriving);
  } while (any_above(tokens, 0));
}

template <class Odds>
HWY_INLINE void split_class(LaneStreams& streams, Ints tokens, std::span<const Branch> branches,
                            double typical_tokens, Odds& odds, const Targets& targets) {
  for (size_t b = 0; b + 1 < branches.size(); ++b) {
    const double typical = branches[b].reach * typical_tokens;
    if (typical < kSinglyBelow) {
      if (any_above(tokens, 0)) split_singly(streams, tokens, branches, b, odds, targets);
      return;
    }
    const Ints taken =
        draw_binomial(streams, tokens, odds.chance(b), typical * branches[b].chance.p, targets.first);
    targets.add(branches[b], taken);
    tokens = tokens - taken;
  }
  targets.add(branches.back(), tokens);
}

template <class Odds>
HWY_INLINE void split_all(LaneStreams& streams, const Splits& splits, double typical_tokens, Odds& odds,
                          Counts* rows) {
  // With the first test, the compiler knows that the widest vectors have one pack, and its addresses are constants.
  for (int first = 0; first < kLanes && first < streams.width; first += kPackLanes) {
    for (const Split& split : splits.splits) {
      const auto branches = std::span(splits.branches).subspan(split.first_branch, split.branches);
      odds.start(branches, first);
      for (const TokenClass& one : std::span(splits.classes).subspan(split.first_class, split.classes)) {
        Counts& source = rows[split.source + one.source_shift];
        const Ints tokens = load(source, first);
        store(splat(0), source, first);
        split_class(streams, tokens, branches, typical_tokens * one.share, odds,
                    {rows + one.left_shift, rows + one.right_shift, first});
      }
    }
  }
}

}  // namespace moecarlo::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
