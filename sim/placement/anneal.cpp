#include "sim/placement/anneal.hpp"

#include <cmath>

#include "sim/placement/packing.hpp"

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

/// One form's effective loads, by GPU.
struct Terms {
  std::vector<double> slowness;
  std::vector<double> load;
  std::vector<double> term;    ///< exp(scale (load - peak))
  std::vector<double> change;  ///< that a proposal would make to the load
  std::vector<double> proposed_term;
  int maximum = 0;  ///< which it belongs to
};

/// A smooth maximum over the terms of one or two forms.
struct Maximum {
  double sharpness = 0;  ///< t times the mean load, the unit of loads here
  double unit = 0;
  double scale = 0;  ///< the sharpness of the present stage
  double peak = 0;
  double sum = 0;
  double weight = 0;  ///< of a change in the sum, such that the mean GPU's terms make 1
};

template <int kForms>
class Search {
 public:
  Search(const PlanInput& input, SlotLoads& loads, const Placement& start)
      : input_(&input),
        loads_(&loads),
        per_gpu_(input.cluster.slots_per_gpu()),
        allowed_(copies_allowed_per_gpu(input)),
        placement_(start),
        slots_of_(input.router.experts),
        slot_load_(start.size()) {
    const std::vector<double> by_gpu(input.cluster.gpus);
    for (int f = 0; f < kForms; ++f) {
      const SlotLoads::Form& form = loads.forms()[f];
      terms_[f] = {by_gpu, by_gpu, by_gpu, by_gpu, by_gpu, form.of_exchange ? 1 : 0};
      for (int gpu = 0; gpu < input.cluster.gpus; ++gpu) terms_[f].slowness[gpu] = loads.slowness(f, gpu);
      if (std::ssize(maxima_) == terms_[f].maximum) maxima_.push_back({form.tilt * form.unit, form.unit});
    }
    for (int slot = 0; slot < std::ssize(start); ++slot) {
      slots_of_[start[slot]].push_back(slot);
      gpu_of_.push_back(slot / per_gpu_);
    }
    for (int expert = 0; expert < input.router.experts; ++expert) {
      propose(expert, slots_of_[expert]);
      commit();
    }
  }

  [[nodiscard]] const Placement& placement() const { return placement_; }
  double energy() {
    rescale(1);
    double energy = 0;
    for (const Maximum& maximum : maxima_)
      energy += maximum.unit * (maximum.peak + std::log(maximum.sum) / maximum.scale);
    return energy;
  }

  /// `progress` runs from 0 in the first stage to 1 in the last.
  void run(int moves, double progress, double temperature, bool keep_copies, Stream& stream) {
    rescale(progress);
    const uint64_t slots = placement_.size();
    for (int move = 0; move < moves; ++move) {
      // One random number gives three slots. Of the first two, the one on the busier GPU moves.
      constexpr unsigned kBits = 21;
      const uint64_t bits = stream();
      const auto draw = [&](unsigned part) {
        return static_cast<int>((bits >> (part * kBits) & ((1U << kBits) - 1)) * slots >> kBits);
      };
      const int slot = pressure(gpu_of_[draw(1)]) > pressure(gpu_of_[draw(0)]) ? draw(1) : draw(0);
      const int partner = draw(2);
      const bool spare = slots_of_[placement_[slot]].size() > 1;
      const bool plain = !spare && slots_of_[placement_[partner]].size() == 1;
      if (plain ? is_hopeless_swap(slot, partner, temperature) : keep_copies) continue;
      // A spare copy is in turn swapped with the partner, or given to the partner's expert.
      try_move(slot, partner, !spare || move % 2 == 0, temperature, stream);
      const auto out_of_range = [](const Maximum& one) { return one.sum < kLeastSum || one.sum > kMostSum; };
      if (std::ranges::any_of(maxima_, out_of_range)) rescale(progress);
    }
  }

 private:
  [[nodiscard]] double pressure(int gpu) const {
    double sum = terms_[0].term[gpu];
    for (int f = 1; f < kForms; ++f) sum += terms_[f].term[gpu];
    return sum;
  }

  /// Most swaps of two only copies are refused, and exp(x) >= 1 + x + x^2 / 2 + x^3 / 6 shows that at little cost.
  [[nodiscard]] bool is_hopeless_swap(int slot, int partner, double temperature) const {
    const auto least_growth = [](double x) { return std::max(-1.0, x * (1 + x * (1.0 / 2 + x * (1.0 / 6)))); };
    const int gpu = gpu_of_[slot];
    const int other = gpu_of_[partner];
    double rise = 0;
    for (int f = 0; f < kForms; ++f) {
      const Terms& own = terms_[f];
      const Maximum& maximum = maxima_[own.maximum];
      const double gain = maximum.scale * (slot_load_[partner][f] - slot_load_[slot][f]);
      rise += maximum.weight * (own.term[gpu] * least_growth(gain * own.slowness[gpu]) +
                                own.term[other] * least_growth(-gain * own.slowness[other]));
    }
    return rise >= kHopelessRise * temperature || gpu == other;
  }

  void try_move(int slot, int partner, bool swap, double temperature, Stream& stream) {
    const int from = placement_[slot];
    const int to = placement_[partner];
    if (from == to || !has_room(slot, to) ||
        (swap && (gpu_of_[slot] == gpu_of_[partner] || !has_room(partner, from))))
      return;
    edit(from_slots_, slots_of_[from], slot, swap ? partner : -1);
    edit(to_slots_, slots_of_[to], swap ? partner : -1, slot);
    propose(from, from_slots_);
    propose(to, to_slots_);
    if (!accept(temperature, stream)) return forget();
    commit();
    slots_of_[from].swap(from_slots_);
    slots_of_[to].swap(to_slots_);
    placement_[slot] = to;
    if (swap) placement_[partner] = from;
  }

  [[nodiscard]] bool has_room(int slot, int expert) const {
    return std::ranges::count_if(slots_of_[expert], [&](int32_t own) { return gpu_of_[own] == gpu_of_[slot]; }) <
           allowed_;
  }

  static void edit(std::vector<int32_t>& result, const std::vector<int32_t>& slots, int removed, int added) {
    result.clear();
    for (const int32_t slot : slots) {
      if (slot != removed) result.push_back(slot);
    }
    if (added >= 0) result.insert(std::ranges::upper_bound(result, added), added);
  }

  /// Notes the effective loads that the expert would have in these slots.
  void propose(int expert, std::span<const int32_t> slots) {
    const auto loads = loads_->of(expert, slots);
    for (size_t i = 0; i < slots.size(); ++i) {
      const FormLoads& old = slot_load_[slots[i]];
      if (std::equal(old.begin(), old.begin() + kForms, loads[i].begin())) continue;
      const int gpu = gpu_of_[slots[i]];
      proposed_.emplace_back(slots[i], loads[i]);
      if (std::ranges::find(touched_, gpu) == touched_.end()) touched_.push_back(gpu);
      for (int f = 0; f < kForms; ++f) terms_[f].change[gpu] += (loads[i][f] - old[f]) * terms_[f].slowness[gpu];
    }
  }

  [[nodiscard]] double term(const Terms& own, int gpu) const {
    const Maximum& maximum = maxima_[own.maximum];
    return std::exp(std::clamp(maximum.scale * (own.load[gpu] + own.change[gpu] - maximum.peak), -kLargestExponent,
                               kLargestExponent));
  }

  /// Metropolis's rule (Kirkpatrick, Gelatt and Vecchi, Science 220, 1983), on the change in the sums relative to
  /// their mean terms.
  bool accept(double temperature, Stream& stream) {
    double rise = 0;
    for (Terms& own : terms_) {
      for (const int gpu : touched_) {
        own.proposed_term[gpu] = term(own, gpu);
        rise += maxima_[own.maximum].weight * (own.proposed_term[gpu] - own.term[gpu]);
      }
    }
    return rise <= 0 || (rise < kHopelessRise * temperature && stream.uniform() < std::exp(-rise / temperature));
  }

  void commit() {
    for (const auto& [slot, load] : proposed_) slot_load_[slot] = load;
    for (Terms& own : terms_) {
      for (const int gpu : touched_) {
        maxima_[own.maximum].sum += own.proposed_term[gpu] - own.term[gpu];
        own.term[gpu] = own.proposed_term[gpu];
        own.load[gpu] += own.change[gpu];
      }
    }
    weigh();
    forget();
  }

  void forget() {
    for (Terms& own : terms_) {
      for (const int gpu : touched_) own.change[gpu] = 0;
    }
    touched_.clear();
    proposed_.clear();
  }

  /// The maxima count by the time that a change in each would take.
  void weigh() {
    for (Maximum& maximum : maxima_)
      maximum.weight =
          maximum.sum > 0 ? input_->cluster.gpus * maximum.unit / (maximum.scale * maximum.sum * total_reach_) : 0;
  }

  void rescale(double progress) {
    total_reach_ = 0;
    for (Maximum& maximum : maxima_) {
      const double soft = std::min(maximum.sharpness, kFirstSharpness);
      maximum.scale = soft * std::pow(maximum.sharpness / soft, progress);
      maximum.peak = maximum.sum = 0;
      total_reach_ += maximum.unit / maximum.scale;
    }
    for (const Terms& own : terms_)
      maxima_[own.maximum].peak = std::max(maxima_[own.maximum].peak, std::ranges::max(own.load));
    for (Terms& own : terms_) {
      for (int gpu = 0; gpu < input_->cluster.gpus; ++gpu)
        maxima_[own.maximum].sum += own.term[gpu] = term(own, gpu);
    }
    weigh();
  }

  const PlanInput* input_;
  SlotLoads* loads_;
  int per_gpu_;
  int allowed_;
  std::vector<int32_t> gpu_of_;

  Placement placement_;
  std::vector<std::vector<int32_t>> slots_of_;
  std::vector<FormLoads> slot_load_;
  std::array<Terms, kForms> terms_;
  std::vector<Maximum> maxima_;
  double total_reach_ = 1;

  std::vector<int32_t> from_slots_;
  std::vector<int32_t> to_slots_;
  std::vector<std::pair<int, FormLoads>> proposed_;
  std::vector<int> touched_;
};

template <int kForms>
Annealed anneal_forms(const PlanInput& input, SlotLoads& loads, std::span<const Placement> starts, int moves,
                      bool keep_copies) {
  constexpr double kRounding = 1e-12;
  Annealed best;
  const auto keep_if_best = [&](Search<kForms>& search) {
    const double energy = search.energy();
    if (best.placement.empty() || energy < best.energy * (1 - kRounding)) best = {search.placement(), energy};
  };
  for (const Placement& start : starts) {
    Search<kForms> search(input, loads, start);
    keep_if_best(search);
  }
  Stream stream(StreamKey::of(0, Purpose::kSearch));
  const int attempts = std::clamp(kFewSlots / input.cluster.slots * 2, 1, kMostAttempts);
  for (int attempt = 0; attempt < attempts; ++attempt) {
    Search<kForms> search(input, loads, best.placement);
    const double hot = attempts > 1 ? kFirstTemperatureWithFewSlots : kFirstTemperature;
    for (int stage = 0; stage < kStages; ++stage) {
      const double progress = stage / (kStages - 1.0);
      search.run(moves / kStages / attempts, progress, hot * std::pow(kLastOverFirstTemperature, progress),
                 keep_copies, stream);
      keep_if_best(search);
    }
  }
  return best;
}

}  // namespace

int usual_moves(const PlanInput& input) {
  constexpr int kMovesPerSlot = 750;
  constexpr int kLeastMoves = 60'000;
  constexpr int kMostMoves = 1'500'000;
  constexpr int kHurriedDivisor = 10;
  return std::clamp(kMovesPerSlot * input.cluster.slots, kLeastMoves, kMostMoves) /
         (input.hurried ? kHurriedDivisor : 1);
}

Annealed anneal(const PlanInput& input, SlotLoads& loads, std::span<const Placement> starts, int moves,
                bool keep_copies) {
  constexpr std::array kByForms{anneal_forms<1>, anneal_forms<2>, anneal_forms<kMostForms>};
  return kByForms[loads.forms().size() - 1](input, loads, starts, moves, keep_copies);
}

}  // namespace moecarlo
