#include "sim/placement/moves.hpp"

#include <tuple>

namespace moecarlo {
namespace {

using Slots = std::span<const int32_t>;

/// Puts the pieces of `next`, each of `size` slots, where they share most with `before`, the best matches first.
Placement match_pieces(Slots before, Slots next, size_t size) {
  const size_t pieces = before.size() / size;
  std::vector<std::pair<int32_t, size_t>> holders;  // expert, and a piece that held it
  holders.reserve(before.size());
  for (size_t slot = 0; slot < before.size(); ++slot) holders.emplace_back(before[slot], slot / size);
  std::ranges::sort(holders);
  holders.erase(std::unique(holders.begin(), holders.end()), holders.end());

  std::vector<std::tuple<int, size_t, size_t>> matches;  // minus the overlap, the old piece, the new piece
  for (size_t piece = 0; piece < pieces; ++piece) {
    std::vector<int> overlap(pieces);
    for (const int32_t expert : next.subspan(piece * size, size)) {
      auto at = std::ranges::lower_bound(holders, std::pair(expert, size_t{0}));
      for (; at != holders.end() && at->first == expert; ++at) ++overlap[at->second];
    }
    for (size_t old = 0; old < pieces; ++old) {
      if (overlap[old] > 0) matches.emplace_back(-overlap[old], old, piece);
    }
  }
  std::ranges::sort(matches);

  Placement result(before.size(), -1);
  std::vector<bool> placed(pieces);
  const auto put = [&](size_t old, size_t piece) {
    std::ranges::copy(next.subspan(piece * size, size), &result[old * size]);
    placed[piece] = true;
  };
  for (const auto& [overlap, old, piece] : matches) {
    if (result[old * size] < 0 && !placed[piece]) put(old, piece);
  }
  for (size_t piece = 0, old = 0; piece < pieces; ++piece) {
    if (placed[piece]) continue;
    while (result[old * size] >= 0) ++old;
    put(old, piece);
  }
  return result;
}

}  // namespace

Moves count_moves(const Cluster& cluster, const Placement& before, const Placement& after) {
  Moves moves;
  const int size = cluster.slots_per_gpu();
  std::vector<int> held(std::ranges::max(before) + 1);
  for (int first = 0; first < cluster.slots; first += size) {
    int32_t fetched = 0;
    for (int slot = first; slot < first + size; ++slot) ++held[before[slot]];
    for (int slot = first; slot < first + size; ++slot) fetched += --held[after[slot]] < 0 ? 1 : 0;
    for (int slot = first; slot < first + size; ++slot) held[before[slot]] = held[after[slot]] = 0;
    moves.total += fetched;
    moves.most = std::max(moves.most, fetched);
  }
  return moves;
}

Placement align_with(const Cluster& cluster, const Placement& before, const Placement& next, int block_gpus) {
  Placement result = next;
  size_t whole = before.size();
  const size_t per_gpu = cluster.slots_per_gpu();
  for (const size_t size : {block_gpus * per_gpu, per_gpu, size_t{1}}) {
    for (size_t first = 0; first < before.size(); first += whole) {
      std::ranges::copy(
          match_pieces(Slots(before).subspan(first, whole), Slots(result).subspan(first, whole), size),
          &result[first]);
    }
    whole = size;
  }
  return result;
}

}  // namespace moecarlo
