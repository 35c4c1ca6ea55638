#include "sweep/run/sizing.hpp"

#include <tbb/parallel_for_each.h>

#include "analysis/planning/steady_state.hpp"
#include "io/config/keys/layout_name.hpp"

namespace moecarlo {
namespace {

/// A smaller gain is within the noise of a run.
constexpr double kNotableGain = 1.015;

void find_rate(Trial& trial, double guess, double first_step) {
  constexpr double kTolerance = 0.012;
  trial.proposal.rate = highest_rate({guess, trial.lightest_rate(), first_step, kTolerance},
                                     [&](double rate) { return trial.search_run(rate).meets_targets; });
}

class SizeSearch {
 public:
  SizeSearch(const SizeQuestion& question, ServerMaker& maker, Inputs& inputs, const SimulationOptions& options)
      : question_(&question), maker_(&maker), inputs_(&inputs), options_(&options) {}

  Sizing run() {
    constexpr int kRounds = 4;
    constexpr double kClosedFormError = 0.25;
    Shortlist list = shortlist(*question_, *inputs_);
    std::vector<Trial> trials;
    trials.reserve(list.proposals.size());
    for (Proposal& proposal : list.proposals) trials.push_back(trial_of(std::move(proposal)));
    if (trials.empty()) return {{}, list.why_none};
    tbb::parallel_for_each(trials, [](Trial& trial) { find_rate(trial, trial.proposal.rate, kClosedFormError); });
    std::vector<Trial> leaders = leaders_of(trials, 2);
    if (leaders.empty()) return {{}, how_near(trials)};
    std::vector<bool> has_settled(leaders.size());
    for (int round = 0; round < kRounds; ++round) improve(leaders, has_settled);
    leaders = leaders_of(leaders, 1);
    tbb::parallel_for_each(leaders,
                           [&](Trial& trial) { question_->gpus ? confirm_rate(trial) : confirm_instances(trial); });
    leaders = leaders_of(leaders, 1);
    return {leaders, leaders.empty() ? how_near(trials) : ""};
  }

 private:
  Trial trial_of(Proposal proposal) {
    Server server = maker_->make(proposal.design.point);
    return {std::move(proposal), std::move(server), *question_, *options_};
  }

  [[nodiscard]] std::pair<double, double> merit(const Trial& trial) const {
    return merit_of(trial.proposal, *question_);
  }

  /// The best of each kind that qualify, best first. One that is not the first of its kind must be near that.
  [[nodiscard]] std::vector<Trial> leaders_of(std::vector<Trial> trials, int of_each_kind) const {
    constexpr double kNear = 0.85;
    std::ranges::stable_sort(trials, std::greater<>(), [&](const Trial& trial) { return merit(trial); });
    std::vector<Trial> leaders;
    for (Trial& trial : trials) {
      const auto is_alike = [&](const Trial& other) {
        return other.proposal.design.kind() == trial.proposal.design.kind();
      };
      const auto first = std::ranges::find_if(leaders, is_alike);
      const bool is_near = first == leaders.end() || (merit(trial).first > kNear * merit(*first).first &&
                                                      merit(trial).first > kNear * merit(leaders.front()).first);
      if (trial.proposal.rate > 0 && is_near && std::ranges::count_if(leaders, is_alike) < of_each_kind)
        leaders.push_back(std::move(trial));
    }
    return leaders;
  }

  [[nodiscard]] bool is_pinned(const Proposal& proposal, size_t pool) const {
    return question_->instances[static_cast<size_t>(proposal.design.point.pools[pool].role)].has_value();
  }

  /// Other shares of a cell's GPUs between two pools.
  [[nodiscard]] std::vector<Proposal> other_splits(const Proposal& proposal) const {
    std::vector<Proposal> splits;
    for (size_t pool = 0; proposal.instances.size() > 1 && pool < 2; ++pool) {
      const auto width = [&](size_t of) { return proposal.design.point.pools[of].layout().gpus(); };
      for (const int change : {-1, 1}) {
        Proposal split = proposal;
        split.instances[pool] += change * std::max(1, proposal.instances[pool] / 4);
        if (question_->gpus && !is_pinned(proposal, 1 - pool))
          split.instances[1 - pool] =
              (*question_->gpus / split.cells - split.instances[pool] * width(pool)) / width(1 - pool);
        const bool is_new = std::ranges::count(splits, split.instances, &Proposal::instances) == 0;
        const int gpus = split.cells * split.cell_gpus();
        if (!is_pinned(proposal, pool) && std::ranges::min(split.instances) > 0 && is_new &&
            gpus <= question_->gpus.value_or(gpus))
          splits.push_back(split);
      }
    }
    return splits;
  }

  /// Tries every change of one choice, and gives each leader the best. Most changes fail a single run at a rate
  /// just above the leader's, and are not looked at further.
  void improve(std::vector<Trial>& leaders, std::vector<bool>& has_settled) {
    constexpr double kUsualGain = 0.03;
    constexpr double kHopeless = 0.33;
    const double best = merit(std::ranges::max(leaders, {}, [&](const Trial& one) { return merit(one); })).first;
    std::vector<std::pair<size_t, Trial>> changes;
    for (size_t number = 0; number < leaders.size(); ++number) {
      if (has_settled[number]) continue;
      has_settled[number] = true;
      const Proposal own = leaders[number].proposal;
      if (merit(leaders[number]).first < kHopeless * best && own.design.kind() != "dep") continue;
      const Service service = leaders[number].search_run(own.rate);
      const double batch = own.rate * (service.e2e_ms.mean.value - service.ttft_ms.mean.value) / kMsPerSecond /
                           own.instances.front() / own.design.point.pools.front().layout().ranks();
      for (Design& design : variants_of(*question_, own.design, batch, *inputs_))
        changes.emplace_back(number, trial_of({std::move(design), own.instances, own.cells, own.rate}));
      for (Proposal& split : other_splits(own)) {
        if (question_->demand) split.rate *= static_cast<double>(split.cell_gpus()) / own.cell_gpus();
        changes.emplace_back(number, trial_of(std::move(split)));
      }
    }
    tbb::parallel_for_each(changes, [](std::pair<size_t, Trial>& change) {
      Trial& trial = change.second;
      const double rate = std::exchange(trial.proposal.rate, 0) * kNotableGain;
      if (trial.search_run(rate).meets_targets) find_rate(trial, rate * (1 + kUsualGain), kUsualGain);
    });
    for (auto& [number, trial] : changes) {
      if (merit(trial) <= merit(leaders[number])) continue;
      leaders[number] = std::move(trial);
      has_settled[number] = false;
    }
  }

  static void confirm_rate(Trial& trial) {
    constexpr double kUsualLuck = 0.02;
    constexpr double kTolerance = 0.011;
    trial.proposal.rate =
        highest_rate({trial.proposal.rate / (1 + kUsualLuck), trial.lightest_rate(), kUsualLuck, kTolerance},
                     [&](double rate) { return trial.is_confirmed(rate); });
  }

  /// Finds the fewest instances that hold a cell's share of the demand.
  void confirm_instances(Trial& trial) const {
    constexpr int kMostGrowths = 12;
    constexpr int kShareGrown = 16;
    Proposal& proposal = trial.proposal;
    const double scale = question_->demand.value() / proposal.rate;
    const bool any_pinned = is_pinned(proposal, 0) || is_pinned(proposal, proposal.instances.size() - 1);
    proposal.cells = any_pinned ? 1 : static_cast<int>(std::ceil(1 / merit(trial).first / kMostCellGpus));
    std::vector<size_t> free_pools;
    for (size_t pool = 0; pool < proposal.instances.size(); ++pool) {
      if (is_pinned(proposal, pool)) continue;
      free_pools.push_back(pool);
      proposal.instances[pool] = static_cast<int>(std::ceil(scale * proposal.instances[pool] / proposal.cells));
    }
    const double rate = question_->demand.value() / proposal.cells;
    proposal.rate = 0;
    for (int growths = 0; !trial.is_confirmed(rate); ++growths) {
      if (growths == kMostGrowths || free_pools.empty()) return;
      for (const size_t pool : free_pools) proposal.instances[pool] += 1 + proposal.instances[pool] / kShareGrown;
    }
    for (const size_t pool : free_pools) {
      int& count = proposal.instances[pool];
      do {
        --count;
      } while (count > 0 && trial.is_confirmed(rate));
      ++count;
    }
    proposal.rate = rate;
  }

  /// What the best of them gives a request that is nearly alone.
  static std::string how_near(std::span<const Trial> trials) {
    std::pair<double, std::string> nearest(INFINITY, "");
    for (const Trial& trial : trials) {
      const ServePoint& point = trial.proposal.design.point;
      const Service service = trial.final_run(trial.lightest_rate());
      const double ttft_miss = service.ttft_ms.at_target / point.targets.ttft_ms;
      const double tpot_miss = std::fmax(0.0, service.tpot_ms.at_target / point.targets.tpot_ms);
      const std::string advice =
          std::max(ttft_miss, tpot_miss) <= 1 ? "It holds too little load; more GPUs or instances would help"
          : tpot_miss > ttft_miss
              ? "A looser --max-tpot-ms, speculation (--accept-length) or a faster GPU would change that"
              : "A looser --max-ttft-ms, a lower --percentile or a faster GPU would change that";
      nearest = std::min(
          nearest, {std::max(ttft_miss, tpot_miss),
                    fmt::format("even at the lightest load the nearest, {}{}, has a p{:g} TTFT of {:.0f} ms and "
                                "TPOT of {:.1f} ms. {}",
                                layout_name(point.pools.front().layout()),
                                point.pools.size() > 1 ? " with a prefill pool" : "", point.targets.percentile,
                                service.ttft_ms.at_target, service.tpot_ms.at_target, advice)});
    }
    return nearest.second;
  }

  const SizeQuestion* question_;
  ServerMaker* maker_;
  Inputs* inputs_;
  const SimulationOptions* options_;
};

}  // namespace

Sizing find_sizes(const SizeQuestion& question, ServerMaker& maker, Inputs& inputs,
                  const SimulationOptions& options) {
  Sizing sizing = SizeSearch(question, maker, inputs, options).run();
  if (const auto lighter = sizing.best.empty() ? in_fp8(question, inputs) : std::nullopt) {
    const bool helps = !SizeSearch(lighter->first, maker, inputs, options).run().best.empty();
    sizing.why_none +=
        fmt::format(". FP8 ({}) {}", lighter->second, helps ? "would qualify" : "would not be enough");
  }
  return sizing;
}

}  // namespace moecarlo
