#include "sim/placement/packing.hpp"

#include <cmath>
#include <numeric>
#include <tuple>

namespace moecarlo {
namespace {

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

}  // namespace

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
    return SlotLayout(input.cluster, experts, placement).planned_max_over_mean(input.loads);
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
    if (++trial[taker] > most_copies(input)) continue;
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

std::vector<int> copies_using(const PlanInput& input, int used) {
  const std::vector<int> single(input.router.experts, 1);
  std::vector<int> copies = replicate(input.loads, single, input.router.experts + used, most_copies(input));
  int parked = input.cluster.slots - input.router.experts - used;
  const auto order = heaviest_first(input.loads, single);
  for (auto expert = order.rbegin(); parked > 0; ++expert) {
    const int more = std::min(parked, most_copies(input) - copies[*expert]);
    copies[*expert] += more;
    parked -= more;
  }
  return copies;
}

std::vector<Placement> linked_placements(const PlanInput& input) {
  // The shares of a GPU's mean load above which an expert is split, one for each placement.
  constexpr std::array kLimits{0.0, 0.3, 0.45, 0.6, 0.75, 0.9};
  std::vector<Placement> all;
  if (!input.dispatch->rebalances || input.cluster.slots == input.router.experts ||
      copies_allowed_per_gpu(input) > 1)
    return all;
  for (const double limit : kLimits) {
    if (auto linked = link_gpus(input, copies_for_links(input, limit))) all.push_back(std::move(*linked));
  }
  return all;
}

}  // namespace moecarlo
