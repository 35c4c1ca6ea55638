#include <numeric>

#include "sim/dispatch/dispatch.hpp"

// A fixed charge for each active slot makes the best split a hard problem, so this is a local search. Below the
// ridge it pays to keep each expert whole, and above it to split as `optimal` does. The search starts from both,
// and from there moves visits between two copies at a time.
namespace moecarlo {
namespace {

class TimeSolver {
 public:
  TimeSolver(const SlotLayout& layout, const GroupTime& time)
      : layout_(&layout), time_(&time), on_gpu_(layout.cluster.gpus) {
    for (const int32_t expert : layout.replicated) {
      const auto slots = layout.copies_of(expert);
      const int first = static_cast<int>(copies_.size());
      const int end = first + static_cast<int>(slots.size());
      experts_.push_back({first, end, 0});
      for (const int32_t slot : slots) {
        on_gpu_[layout.cluster.gpu_of(slot)].push_back(static_cast<int>(copies_.size()));
        copies_.push_back({layout.cluster.gpu_of(slot), first, end, layout.slot_rows[slot]});
      }
    }
  }

  /// Improves the split that one lane of the rows holds.
  void solve(int lane, Counts* rows) {
    read(lane, rows);
    best_ = now_;
    least_ = cost();
    if (time_->gpu.active_slot + time_->padding_rows > 0) gather();
    improve();
    if (time_->gpu.active_slot + time_->padding_rows > 0) {
      give_whole();
      improve();
      for (int round = 0; round < kMostEjections && eject();) ++round;
      for (int round = 0; round < kMostEjections && copies_.size() <= kFewCopies && shake();) ++round;
    }
    for (size_t copy = 0; copy < copies_.size(); ++copy) rows[copies_[copy].row][lane] = best_.visits[copy];
  }

 private:
  static constexpr int kMostPasses = 3;
  static constexpr int kMostEjections = 2;
  /// With so few, one misplaced piece is a large share of the time, and trying every move is cheap.
  static constexpr size_t kFewCopies = 16;
  /// A gain below this share is rounding.
  static constexpr double kLess = 1 - 1e-9;

  struct Copy {
    int gpu;
    int first_sibling;
    int end_sibling;
    int row;
  };
  struct Expert {
    int first;
    int end;
    int32_t visits;
  };
  struct Gpu {
    int32_t visits = 0;
    int32_t active = 0;
    double time = 0;
  };
  struct State {
    std::vector<int32_t> visits;  ///< by copy
    std::vector<Gpu> gpus;
  };

  void read(int lane, const Counts* rows) {
    const Cluster& cluster = layout_->cluster;
    now_.gpus.assign(cluster.gpus, {});
    for (int gpu = 0, slot = 0; gpu < cluster.gpus; ++gpu) {
      Gpu& own = now_.gpus[gpu];
      for (const int end = slot + cluster.slots_per_gpu(); slot < end; ++slot) {
        const int32_t visits = rows[layout_->slot_rows[slot]][lane];
        own.visits += visits;
        own.active += visits > 0 ? 1 : 0;
      }
      own.time = time_->of(gpu, own.visits, own.active);
    }
    now_.visits.resize(copies_.size());
    for (size_t copy = 0; copy < copies_.size(); ++copy) now_.visits[copy] = rows[copies_[copy].row][lane];
    for (Expert& expert : experts_)
      expert.visits = std::accumulate(now_.visits.begin() + expert.first, now_.visits.begin() + expert.end, 0);
  }

  /// A copy's GPU if the copy had `more` visits.
  [[nodiscard, gnu::always_inline]] Gpu with(int copy, int32_t more) const {
    const int gpu = copies_[copy].gpu;
    const int32_t visits = now_.gpus[gpu].visits + more;
    const int32_t active =
        now_.gpus[gpu].active + (now_.visits[copy] + more > 0 ? 1 : 0) - (now_.visits[copy] > 0 ? 1 : 0);
    return {visits, active, time_->of(gpu, visits, active)};
  }
  void add(int copy, int32_t more) {
    now_.gpus[copies_[copy].gpu] = with(copy, more);
    now_.visits[copy] += more;
  }
  void move(int from, int to, int32_t visits) {
    add(from, -visits);
    add(to, visits);
  }
  [[nodiscard]] double time_of(int copy) const { return now_.gpus[copies_[copy].gpu].time; }
  [[nodiscard]] int slowest() const {
    return static_cast<int>(std::ranges::max_element(now_.gpus, {}, &Gpu::time) - now_.gpus.begin());
  }
  [[nodiscard]] double cost() const {
    return now_.gpus[slowest()].time + time_->exchange * std::ranges::max(now_.gpus, {}, &Gpu::visits).visits;
  }
  bool keep_if_best() {
    const double found = cost();
    if (found >= least_ * kLess) return false;
    least_ = found;
    best_ = now_;
    return true;
  }

  /// Joins an expert's pieces wherever that makes no new peak, which leaves room for later moves.
  void gather() {
    const double peak = now_.gpus[slowest()].time;
    for (int from = 0; from < std::ssize(copies_); ++from) {
      for (int to = copies_[from].first_sibling; to < copies_[from].end_sibling && now_.visits[from] > 0; ++to) {
        if (to != from && now_.visits[to] > 0 && with(to, now_.visits[from]).time <= peak)
          move(from, to, now_.visits[from]);
      }
    }
  }

  /// Gives each expert whole, the busiest first, to the copy whose GPU then takes least.
  void give_whole() {
    for (int copy = 0; copy < std::ssize(copies_); ++copy) add(copy, -now_.visits[copy]);
    std::ranges::sort(experts_, {}, [](const Expert& expert) { return std::pair(-expert.visits, expert.first); });
    for (const Expert& expert : experts_) {
      if (expert.visits == 0) break;
      std::pair<double, int> best(INFINITY, 0);
      for (int copy = expert.first; copy < expert.end; ++copy)
        best = std::min(best, std::pair(with(copy, expert.visits).time, copy));
      add(best.second, expert.visits);
    }
  }

  /// The part of a copy's visits whose move to another makes the slower of the two GPUs fastest.
  [[nodiscard]] int32_t evening_part(int from, int to) const {
    int32_t low = 1;
    for (int32_t high = now_.visits[from] - 1; low < high;) {
      const int32_t middle = low + (high - low + 1) / 2;
      if (with(to, middle).time < with(from, 1 - middle).time) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return low;
  }

  /// Makes the move from this copy that lowers the slower of two GPUs most, if any does.
  bool relieve(int from, bool may_split) {
    const int32_t all = now_.visits[from];
    if (all == 0) return false;
    double least = time_of(from) * kLess;
    std::pair<int, int32_t> best(0, 0);
    for (int to = copies_[from].first_sibling; to < copies_[from].end_sibling; ++to) {
      if (copies_[to].gpu == copies_[from].gpu) {
        if (to != from && now_.visits[to] > 0) best = {to, all};
        continue;
      }
      if (time_of(to) >= least || with(to, 1).time >= least) continue;
      for (const int32_t part : {all, may_split && all > 1 ? evening_part(from, to) : 0}) {
        const double slower = part > 0 ? std::max(with(from, -part).time, with(to, part).time) : INFINITY;
        if (slower < least) std::tie(least, best) = std::pair(slower * kLess, std::pair(to, part));
      }
    }
    if (best.second > 0) move(from, best.first, best.second);
    return best.second > 0;
  }

  void relieve_all(bool may_split) {
    for (int pass = 0, moves = 1; pass < kMostPasses && moves > 0; ++pass) {
      moves = 0;
      for (int copy = 0; copy < std::ssize(copies_); ++copy) moves += relieve(copy, may_split) ? 1 : 0;
    }
  }

  void relieve_slowest() {
    for (size_t moves = 0; moves < copies_.size(); ++moves) {
      if (std::ranges::none_of(on_gpu_[slowest()], [&](int copy) { return relieve(copy, true); })) return;
    }
  }

  /// Splitting comes last, since each new piece is more weights to read.
  void improve() {
    relieve_all(false);
    relieve_slowest();
    keep_if_best();
    relieve_all(true);
    relieve_slowest();
    keep_if_best();
  }

  /// Pushes a piece off the slowest GPU though that makes another slower, if that one can then pass work on.
  bool eject() {
    now_ = best_;
    for (const int from : on_gpu_[slowest()]) {
      for (int to = copies_[from].first_sibling; to < copies_[from].end_sibling && best_.visits[from] > 0; ++to) {
        if (copies_[to].gpu == copies_[from].gpu || on_gpu_[copies_[to].gpu].size() == 1) continue;
        move(from, to, now_.visits[from]);
        for (const int other : on_gpu_[copies_[to].gpu]) {
          if (other != to) relieve(other, true);
        }
        relieve_slowest();
        if (keep_if_best()) return true;
        now_ = best_;
      }
    }
    return false;
  }

  /// Moves any piece, whatever that costs, and lets all the others settle around it.
  bool shake() {
    bool gained = false;
    for (int from = 0; from < std::ssize(copies_); ++from) {
      for (int to = copies_[from].first_sibling; to < copies_[from].end_sibling; ++to) {
        if (to == from || best_.visits[from] == 0) continue;
        now_ = best_;
        move(from, to, now_.visits[from]);
        for (int other = 0; other < std::ssize(copies_); ++other) {
          if (other != to) relieve(other, true);
        }
        relieve_slowest();
        gained = keep_if_best() || gained;
      }
    }
    return gained;
  }

  const SlotLayout* layout_;
  const GroupTime* time_;
  std::vector<Copy> copies_;  ///< of the experts that have several
  std::vector<Expert> experts_;
  std::vector<std::vector<int>> on_gpu_;
  State now_;
  State best_;
  double least_ = 0;
};

}  // namespace

void split_in_least_time(const SlotLayout& layout, const GroupTime& time, LaneStreams& streams, Counts* rows) {
  split_optimally(layout, time, streams, rows);
  TimeSolver solver(layout, time);
  for (int lane = 0; lane < streams.used; ++lane) solver.solve(lane, rows);
}

}  // namespace moecarlo
