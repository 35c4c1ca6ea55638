#include "sim/placement/anneal.hpp"

#include <cmath>
#include <numeric>
#include <tuple>

// For any t > 0, E max L_g <= log(sum over GPUs of E exp(t L_g)) / t, and the bound is close near
// t = sqrt(2 log N) / sigma. A GPU's log E exp(t L) / t is a sum over its slots of the mean visits plus a term in
// their variance. So the search minimises a smooth maximum of these effective loads, and a move costs a few
// exponentials.
namespace moecarlo {
namespace {

// The schedule. Each stage is cooler than the last and its maximum sharper, both by a constant factor. Temperatures
// are in units of the mean GPU's term in the sum.
constexpr int kStages = 30;
constexpr double kFirstTemperature = 0.3;
constexpr double kFirstTemperatureWithFewSlots = 2;
constexpr double kLastOverFirstTemperature = 2e-4;
/// A soft maximum at first lets every GPU steer the search, and not only the busiest.
constexpr double kFirstSharpness = 15;
constexpr int kMostAttempts = 8;

/// A rise of more temperatures than this is taken once in 160,000 times, so no random number is spent on it.
constexpr double kHopelessRise = 12;
/// The terms are relative to the peak load, which is found again when their sum leaves this range.
constexpr double kLeastSum = 0.01;
constexpr double kMostSum = 1e4;
constexpr double kLargestExponent = 50;

class Search {
 public:
  Search(const PlanInput& input, const Placement& start)
      : input_(&input),
        per_gpu_(input.cluster.slots_per_gpu()),
        allowed_(copies_allowed_per_gpu(input)),
        placement_(start),
        slots_of_(input.router.experts),
        slot_load_(start.size()),
        load_(input.cluster.gpus),
        term_(input.cluster.gpus),
        change_(input.cluster.gpus) {
    const double mean_visits = static_cast<double>(input.tokens_per_gpu) * input.router.top_k;
    const double tilt = std::min(1.0, std::sqrt(2 * std::log(input.cluster.gpus) / mean_visits));
    noise_ = (std::expm1(tilt) - tilt) / tilt;
    sharpness_ = tilt * mean_visits;
    const double total = std::accumulate(input.loads.begin(), input.loads.end(), 0.0);
    for (const double load : input.loads) share_.push_back(total > 0 ? load / total : 0);
    for (int slot = 0; slot < std::ssize(start); ++slot) slots_of_[start[slot]].push_back(slot);
    for (int expert = 0; expert < input.router.experts; ++expert) propose(expert, slots_of_[expert]);
    commit();
  }

  [[nodiscard]] const Placement& placement() const { return placement_; }
  /// t times the mean load, the unit of loads here.
  [[nodiscard]] double sharpness() const { return sharpness_; }
  /// The smooth maximum of the effective loads.
  double energy() {
    rescale(sharpness_);
    return peak_ + std::log(sum_) / sharpness_;
  }

  void run(int moves, double sharpness, double temperature, bool keep_copies, Stream& stream) {
    rescale(sharpness);
    const int slots = input_->cluster.slots;
    for (int move = 0; move < moves; ++move) {
      // Of two random slots, the one on the busier GPU.
      int slot = stream.below(slots);
      if (const int other = stream.below(slots); load_[other / per_gpu_] > load_[slot / per_gpu_]) slot = other;
      const int partner = stream.below(slots);
      const int from = placement_[slot];
      const int to = placement_[partner];
      const bool spare = slots_of_[from].size() > 1;
      if (from == to || (keep_copies && (spare || slots_of_[to].size() > 1)) || !has_room(slot, to)) continue;
      // A spare copy is in turn swapped with the partner, or given to the partner's expert.
      const bool swap = !spare || move % 2 == 0;
      if (swap && (slot / per_gpu_ == partner / per_gpu_ || !has_room(partner, from))) continue;

      edit(from_slots_, slots_of_[from], slot, swap ? partner : -1);
      edit(to_slots_, slots_of_[to], swap ? partner : -1, slot);
      propose(from, from_slots_);
      propose(to, to_slots_);
      if (!accept(temperature, stream)) continue;
      commit();
      slots_of_[from].swap(from_slots_);
      slots_of_[to].swap(to_slots_);
      placement_[slot] = to;
      if (swap) placement_[partner] = from;
      if (sum_ < kLeastSum || sum_ > kMostSum) rescale(sharpness);
    }
  }

 private:
  [[nodiscard]] bool has_room(int slot, int expert) const {
    const auto first = placement_.begin() + (slot - slot % per_gpu_);
    return std::count(first, first + per_gpu_, expert) < allowed_;
  }

  static void edit(std::vector<int32_t>& result, const std::vector<int32_t>& slots, int removed, int added) {
    result.clear();
    for (const int32_t slot : slots) {
      if (slot != removed) result.push_back(slot);
    }
    if (added >= 0) result.insert(std::ranges::upper_bound(result, added), added);
  }

  const Shares& shares_of(std::span<const int32_t> slots) {
    if (shares_.size() <= slots.size()) shares_.resize(slots.size() + 1);
    Shares& shares = shares_[slots.size()];
    if (shares.by_copy.empty() || (slots.size() > 1 && input_->dispatch->by_source != nullptr))
      expect_shares(*input_->dispatch, input_->cluster, input_->tokens_per_gpu, slots, shares);
    return shares;
  }

  /// What a load that depends on the deal adds to the expected peak. A small variance counts as sampling noise
  /// does; a large one sets the peak by itself, and then adds sqrt(2 log N) deviations.
  [[nodiscard]] double deal_risk(double variance) const {
    if (variance == 0) return 0;
    const double as_noise = sharpness_ * variance / 2;
    const double alone = std::sqrt(2 * std::log(input_->cluster.gpus) * variance);
    return as_noise * alone / std::hypot(as_noise, alone);
  }

  /// Notes the effective loads that the expert would have in these slots.
  void propose(int expert, std::span<const int32_t> slots) {
    const auto& [shares, deal_variance] = shares_of(slots);
    const double whole = share_[expert] * input_->cluster.gpus;
    const double risk = deal_risk(whole * whole * deal_variance);
    const double popularity = std::min(1.0, share_[expert] * input_->router.top_k);
    for (size_t i = 0; i < slots.size(); ++i) {
      // The variance of the slot's visits over their mean.
      const double dispersion = input_->dispatch->evens_out     ? (1 - popularity) * shares[i]
                                : input_->dispatch->by_origin() ? 1 - popularity
                                                                : 1 - popularity * shares[i];
      const double load = share_[expert] * shares[i] * input_->cluster.gpus * (1 + noise_ * dispersion) + risk;
      if (load == slot_load_[slots[i]]) continue;
      const int gpu = slots[i] / per_gpu_;
      proposed_.emplace_back(slots[i], load);
      if (std::ranges::find(touched_, gpu) == touched_.end()) touched_.push_back(gpu);
      change_[gpu] += load - slot_load_[slots[i]];
    }
  }

  [[nodiscard]] double term(int gpu) const {
    return std::exp(std::clamp(scale_ * (load_[gpu] + change_[gpu] - peak_), -kLargestExponent, kLargestExponent));
  }

  /// Metropolis's rule, on the change in the sum relative to its mean term. A refused proposal is forgotten.
  bool accept(double temperature, Stream& stream) {
    double rise = 0;
    for (const int gpu : touched_) rise += term(gpu) - term_[gpu];
    const double heat = temperature * sum_ / input_->cluster.gpus;
    if (rise <= 0 || (rise < kHopelessRise * heat && stream.uniform() < std::exp(-rise / heat))) return true;
    forget();
    return false;
  }

  void commit() {
    for (const auto& [slot, load] : proposed_) slot_load_[slot] = load;
    for (const int gpu : touched_) {
      sum_ -= term_[gpu];
      sum_ += term_[gpu] = term(gpu);
      load_[gpu] += change_[gpu];
    }
    forget();
  }

  void forget() {
    for (const int gpu : touched_) change_[gpu] = 0;
    touched_.clear();
    proposed_.clear();
  }

  void rescale(double sharpness) {
    scale_ = sharpness;
    peak_ = std::ranges::max(load_);
    sum_ = 0;
    for (int gpu = 0; gpu < input_->cluster.gpus; ++gpu) sum_ += term_[gpu] = term(gpu);
  }

  const PlanInput* input_;
  int per_gpu_;
  int allowed_;
  double noise_ = 0;
  double sharpness_ = 0;
  std::vector<double> share_;   ///< of all visits, by expert
  std::vector<Shares> shares_;  ///< among copies, by their number

  Placement placement_;
  std::vector<std::vector<int32_t>> slots_of_;
  std::vector<double> slot_load_;
  std::vector<double> load_;
  std::vector<double> term_;  ///< exp(scale (load - peak))
  double scale_ = 0;
  double peak_ = 0;
  double sum_ = 0;

  std::vector<int32_t> from_slots_;
  std::vector<int32_t> to_slots_;
  std::vector<std::pair<int, double>> proposed_;
  std::vector<int> touched_;
  std::vector<double> change_;
};

}  // namespace

Placement anneal(const PlanInput& input, std::span<const Placement> starts, int moves, bool keep_copies) {
  Placement best;
  double least = 0;
  const auto keep_if_best = [&](Search& search) {
    const double energy = search.energy();
    if (best.empty() || energy < least - 1e-12) std::tie(best, least) = std::pair(search.placement(), energy);
  };
  for (const Placement& start : starts) {
    Search search(input, start);
    keep_if_best(search);
  }
  Stream stream(StreamKey::of(0, Purpose::kSearch));
  const int attempts = std::clamp(kFewSlots / input.cluster.slots * 2, 1, kMostAttempts);
  for (int attempt = 0; attempt < attempts; ++attempt) {
    Search search(input, best);
    const double soft = std::min(search.sharpness(), kFirstSharpness);
    const double hot = attempts > 1 ? kFirstTemperatureWithFewSlots : kFirstTemperature;
    for (int stage = 0; stage < kStages; ++stage) {
      const double progress = stage / (kStages - 1.0);
      search.run(moves / kStages / attempts, soft * std::pow(search.sharpness() / soft, progress),
                 hot * std::pow(kLastOverFirstTemperature, progress), keep_copies, stream);
      keep_if_best(search);
    }
  }
  return best;
}

}  // namespace moecarlo
