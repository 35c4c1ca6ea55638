#include <cmath>
#include <numeric>
#include <optional>
#include <tuple>

#include "sim/placement/anneal.hpp"
#include "sim/simd/kernels.hpp"

namespace moecarlo {
namespace {

/// How long the searches run.
struct Effort {
  int rounds_on_copies;
  int moves_divisor;
  int trial_blocks;  ///< of kLanes steps each
};
constexpr Effort kThorough{20'000, 1, 3};
/// For one plan of many, under rebalancing.
constexpr Effort kHurried{2000, 10, 1};

constexpr int kMovesPerSlot = 1500;
constexpr int kLeastMoves = 60'000;
constexpr int kMostMoves = 1'500'000;
/// A linked placement's copies stay put, so its search is this many times shorter.
constexpr int kLinkedDivisor = 10;
/// The shares of a GPU's mean load above which an expert is split, one for each linked placement that is tried.
constexpr std::array kLinkLimits{0.0, 0.3, 0.45, 0.6, 0.75, 0.9};

/// Deals copies in rounds of one to each GPU, the heaviest to the lightest GPU that holds fewest of its expert. An
/// expert's copies are consecutive, so a legal GPU is always left.
Placement deal_in_rounds(const PlanInput& input, std::span<const int> copies) {
  const int gpus = input.cluster.gpus;
  std::vector<std::vector<int32_t>> contents(gpus);
  std::vector<double> load(gpus);
  std::vector<int> held(gpus);
  int current = -1;
  for (const int32_t expert : heaviest_first(input.loads, copies)) {
    if (expert != current) std::ranges::fill(held, 0);
    current = expert;
    const auto cost = [&](int gpu) { return std::tuple(contents[gpu].size(), held[gpu], load[gpu]); };
    int best = 0;
    for (int gpu = 1; gpu < gpus; ++gpu) best = cost(gpu) < cost(best) ? gpu : best;
    contents[best].push_back(expert);
    load[best] += input.loads[expert] / copies[expert];
    ++held[best];
  }
  return flatten(contents);
}

bool is_legal(const PlanInput& input, const Placement& placement) {
  const auto size = static_cast<size_t>(input.cluster.slots_per_gpu());
  for (size_t first = 0; first < placement.size(); first += size) {
    std::vector<int> held(input.router.experts);
    for (const int32_t expert : std::span(placement).subspan(first, size)) {
      if (++held[expert] > copies_allowed_per_gpu(input)) return false;
    }
  }
  return true;
}

/// With few slots, the best numbers of copies can be far from the greedy ones, and changing one spoils the packing.
/// So this anneals the numbers themselves, and packs afresh for each.
Placement search_copies(const PlanInput& input, std::vector<int> copies, int rounds) {
  constexpr double kFirstTemperature = 0.1;  // in units of max/mean; it falls in a line to 0
  const int experts = input.router.experts;
  const auto peak_of = [&](const Placement& placement) {
    return Layout(input.cluster, experts, placement).planned_max_over_mean(input.loads);
  };
  Stream stream(StreamKey::of(3, Purpose::kSearch));
  Placement best = deal_in_rounds(input, copies);
  double least = peak_of(best);
  double current = least;
  for (int round = 0; round < rounds; ++round) {
    std::vector<int> trial = copies;
    const int giver = stream.below(experts);
    if (--trial[giver] == 0) continue;
    const int taker = stream.below(experts);
    if (++trial[taker] > input.cluster.gpus * copies_allowed_per_gpu(input)) continue;
    Placement placement = deal_in_rounds(input, trial);
    const double peak = peak_of(placement);
    // Metropolis's rule (Kirkpatrick, Gelatt and Vecchi, Science 220, 1983): a rise is taken with the probability
    // exp(-rise / temperature), which is the chance that -temperature x log(uniform) exceeds it.
    const double temperature = kFirstTemperature * (1 - static_cast<double>(round) / rounds);
    if (peak - current > -temperature * std::log(stream.uniform())) continue;
    std::tie(copies, current) = std::pair(std::move(trial), peak);
    if (peak < least) std::tie(best, least) = std::pair(std::move(placement), peak);
  }
  return best;
}

/// Copies for experts that would otherwise exceed `limit` of a GPU's mean load, and then a second copy for the
/// hottest of the rest, each of which becomes a wide link between two GPUs.
std::vector<int> copies_for_links(const PlanInput& input, double limit) {
  const Cluster& cluster = input.cluster;
  const double bound = limit * std::accumulate(input.loads.begin(), input.loads.end(), 0.0) / cluster.gpus;
  const std::vector<int> single(input.router.experts, 1);
  std::vector<int> copies = replicate(input.loads, single, cluster.slots, cluster.gpus);
  int spare = 0;
  for (int expert = 0; expert < input.router.experts; ++expert) {
    for (; copies[expert] > 1 && input.loads[expert] <= bound * (copies[expert] - 1); ++spare) --copies[expert];
  }
  for (const int32_t expert : heaviest_first(input.loads, single)) {
    if (spare > 0 && copies[expert] == 1) {
      ++copies[expert];
      --spare;
    }
  }
  return replicate(input.loads, copies, cluster.slots, cluster.gpus);
}

/// Joins the GPUs through the experts that have several copies: into one piece where the copies suffice, and with
/// the links spread evenly. The other experts fill what is left.
std::optional<Placement> link_gpus(const PlanInput& input, std::span<const int> copies) {
  const int gpus = input.cluster.gpus;
  std::vector<std::vector<int32_t>> contents(gpus);
  std::vector<double> load(gpus);
  std::vector<int> piece(gpus);
  std::iota(piece.begin(), piece.end(), 0);
  auto order = heaviest_first(input.loads, copies);
  std::stable_partition(order.begin(), order.end(), [&](int expert) { return copies[expert] > 1; });
  int current = -1;
  int joined = -1;  // the piece that holds the current expert's copies
  for (const int32_t expert : order) {
    if (expert != current) joined = -1;
    current = expert;
    const auto cost = [&](int gpu) { return std::tuple(piece[gpu] == joined, load[gpu], contents[gpu].size()); };
    int best = -1;
    for (int gpu = 0; gpu < gpus; ++gpu) {
      const auto& held = contents[gpu];
      if (std::ssize(held) == input.cluster.slots_per_gpu() || (!held.empty() && held.back() == expert)) continue;
      if (best < 0 || cost(gpu) < cost(best)) best = gpu;
    }
    if (best < 0) return std::nullopt;
    contents[best].push_back(expert);
    load[best] += input.loads[expert] / copies[expert];
    if (joined < 0) joined = piece[best];
    std::ranges::replace(piece, int{piece[best]}, joined);
  }
  return flatten(contents);
}

/// Scores placements under the dispatch rule, all on the same trial steps. Experts' counts are drawn independently,
/// which is near enough to rank placements and needs no weights.
class Trials {
 public:
  Trials(const PlanInput& input, int blocks) : input_(&input), counts_(blocks) {
    std::iota(lanes_.begin(), lanes_.end(), 0);
    LaneStreams streams(StreamKey::of(1, Purpose::kSearch), lanes_);
    const int tokens = input.cluster.gpus * input.tokens_per_gpu;
    const double total = std::accumulate(input.loads.begin(), input.loads.end(), 0.0);
    for (auto& rows : counts_) {
      rows.resize(input.router.experts + input.cluster.slots);
      for (int expert = 0; expert < input.router.experts; ++expert) {
        const double p = total > 0 ? std::min(1.0, input.loads[expert] * input.router.top_k / total) : 0;
        draw_binomials(streams, streams.filled(tokens), Chance(p, 1 - p), tokens, rows[expert]);
      }
    }
  }

  /// The sum over the trial steps of the busiest GPU's visits.
  int64_t score(const Placement& placement) {
    const Layout layout(input_->cluster, input_->router.experts, placement);
    const size_t size = input_->cluster.slots_per_gpu();
    LaneStreams streams(StreamKey::of(2, Purpose::kSearch), lanes_);
    int64_t sum = 0;
    for (auto& rows : counts_) {
      input_->dispatch->split(layout, streams, rows.data());
      Counts peak{};
      for (size_t first = 0; first < placement.size(); first += size) {
        Counts visits;
        Counts active;
        tally_slots(rows.data(), std::span(layout.slot_rows).subspan(first, size), kLanes, visits, active);
        for (int lane = 0; lane < kLanes; ++lane) peak[lane] = std::max(peak[lane], visits[lane]);
      }
      sum = std::accumulate(peak.begin(), peak.end(), sum);
    }
    return sum;
  }

 private:
  const PlanInput* input_;
  std::array<int64_t, kLanes> lanes_{};
  std::vector<std::vector<Counts>> counts_;
};

}  // namespace

Placement place_refined(const PlanInput& input) {
  const Cluster& cluster = input.cluster;
  if (cluster.gpus == 1) return place_linear(input);
  const std::vector<int> single(input.router.experts, 1);
  const auto copies = replicate(input.loads, single, cluster.slots, cluster.gpus * copies_allowed_per_gpu(input));
  const Effort& effort = input.hurried ? kHurried : kThorough;
  std::vector<Placement> candidates{deal_in_rounds(input, copies)};
  if (cluster.slots <= kFewSlots) candidates.push_back(search_copies(input, copies, effort.rounds_on_copies));
  if (Placement eplb = place_eplb(input); is_legal(input, eplb)) candidates.push_back(std::move(eplb));
  const int moves = std::clamp(kMovesPerSlot * cluster.slots, kLeastMoves, kMostMoves) / effort.moves_divisor;
  candidates.push_back(anneal(input, candidates, moves, false));
  const bool can_link = cluster.slots > input.router.experts && copies_allowed_per_gpu(input) == 1;
  if (!input.dispatch->rebalances || !can_link) return candidates.back();

  for (const double limit : kLinkLimits) {
    if (const auto linked = link_gpus(input, copies_for_links(input, limit))) {
      candidates.push_back(anneal(input, std::span(&*linked, 1), moves / kLinkedDivisor, true));
    }
  }
  Trials trials(input, effort.trial_blocks);
  std::vector<int64_t> scores(candidates.size());
  std::ranges::transform(candidates, scores.begin(), [&](const Placement& one) { return trials.score(one); });
  return candidates[std::ranges::min_element(scores) - scores.begin()];
}

}  // namespace moecarlo
