#include <algorithm>
#include <cmath>
#include <numeric>

#include "sim/samplers/ordered_picks.hpp"
#include "sim/samplers/sampler.hpp"
#include "sim/simd/kernels.hpp"

namespace moecarlo {
namespace {

/// Walker's alias table over 2^bits cells. An entry holds the chance that its cell keeps a draw in the high bits,
/// and the cell's alias in the low ones. The probabilities are exact multiples of 2^-32.
std::vector<uint32_t> alias_table(std::span<const double> shares, unsigned bits) {
  const size_t cells = size_t{1} << bits;
  const int64_t full = int64_t{1} << (32 - bits);
  std::vector<int64_t> mass(cells);
  double sum = 0;
  int64_t given = 0;
  for (size_t e = 0; e < shares.size(); ++e) {
    sum += shares[e];
    mass[e] = std::llround(sum * 0x1p32) - given;
    given += mass[e];
  }
  *std::ranges::max_element(mass) += (int64_t{1} << 32U) - given;

  std::vector<uint32_t> table(cells);
  std::iota(table.begin(), table.end(), 0);
  std::vector<uint32_t> light;
  std::vector<uint32_t> heavy;
  for (uint32_t cell = 0; cell < cells; ++cell) (mass[cell] < full ? light : heavy).push_back(cell);
  while (!light.empty()) {
    const uint32_t cell = light.back();
    const uint32_t donor = heavy.back();
    light.pop_back();
    table[cell] = static_cast<uint32_t>(mass[cell]) << bits | donor;
    mass[donor] -= full - mass[cell];
    if (mass[donor] < full) {
      heavy.pop_back();
      light.push_back(donor);
    }
  }
  return table;
}

/// k independent picks in proportion to the weights, given that they differ, follow the routing model exactly.
class AliasTokens final : public Sampler {
 public:
  AliasTokens(const Router& router, const Demand& demand, std::span<const double> shares)
      : Sampler(router, demand),
        bits_(std::bit_width((shares.size() - 1) | 1U)),
        table_(alias_table(shares, bits_)) {}

  void draw_tokens(StreamKey key, int64_t step, const TokenVisitor& visit) const override {
    std::array<int64_t, kLaneGroup> lanes{};
    std::iota(lanes.begin(), lanes.end(), 0);
    LaneStreams streams(key.then(step), lanes);
    const int k = router().top_k;
    thread_local std::vector<Counts> candidates;
    if (std::ssize(candidates) < k) candidates.resize(k);
    Counts* drawn = candidates.data();
    Counts repeats;
    int lane = kLaneGroup;
    const auto fill = [&](std::span<int32_t> picks) {
      for (size_t at = 0; at < picks.size(); ++lane) {
        if (lane == kLaneGroup) {
          draw_alias_picks(streams, table_.data(), static_cast<int>(bits_), k, drawn, repeats);
          lane = 0;
        }
        for (int j = 0; j < k; ++j) picks[at + j] = drawn[j][lane];
        at += repeats[lane] == 0 ? k : 0;
      }
    };
    assemble(key.then(step), std::cref(fill), visit);
  }

 private:
  unsigned bits_;
  std::vector<uint32_t> table_;
};

class OrderedTokens final : public Sampler {
 public:
  OrderedTokens(const Weights& weights, const Demand& demand) : Sampler(weights.router, demand), picks_(weights) {}

  void draw_tokens(StreamKey key, int64_t step, const TokenVisitor& visit) const override {
    Stream stream(key.then(step));
    assemble(
        key.then(step), [&](std::span<int32_t> picks) { picks_.draw(stream, picks); }, visit);
  }

 private:
  OrderedPicks picks_;
};

}  // namespace

std::unique_ptr<Sampler> token_sampler(const Weights& weights, const Demand& demand) {
  constexpr double kLeastAcceptance = 0.25;
  const Router& router = weights.router;
  if (!router.limits_groups() && std::ranges::min(weights.skip) > 0) {
    std::vector<double> shares(router.experts);
    std::ranges::transform(weights.take, weights.skip, shares.begin(), std::divides<>());
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    std::vector<double> distinct(router.top_k + 1);  // the chance that so many picks all differ
    distinct[0] = 1;
    for (double& share : shares) {
      share /= total;
      for (int j = router.top_k; j > 0; --j) distinct[j] += j * share * distinct[j - 1];
    }
    if (distinct.back() > kLeastAcceptance) return std::make_unique<AliasTokens>(router, demand, shares);
  }
  return std::make_unique<OrderedTokens>(weights, demand);
}

}  // namespace moecarlo
