#include <algorithm>

#include "sim/samplers/sampler.hpp"
#include "sim/simd/kernels.hpp"

namespace moecarlo {
namespace {

/// Tokens are independent, so all those in one state of a node split among its ways by one multinomial, and the
/// counts at the leaves are an exact draw.
class CountSampler final : public Sampler {
 public:
  CountSampler(const Weights& weights, const Demand& demand) : Sampler(weights.router, demand) {
    const auto tree = Tree::of(weights.router);
    rows_ = tree->rows();
    root_row_ = tree->states().back().row;
    compile(*tree, tree->inside(weights));
  }

  void draw_counts(StreamKey key, std::span<const int64_t> steps, std::vector<Counts>& rows) const override {
    LaneStreams streams(key, steps);
    clear(rows, rows_);
    Counts independent = streams.filled(demand().tokens());
    double typical = demand().tokens();
    if (demand().correlated()) {
      const Batch& batch = demand().batch;
      add_alike(streams, batch.short_size() + 1, batch.long_requests(), independent, typical, rows);
      add_alike(streams, batch.short_size(), batch.requests - batch.long_requests(), independent, typical, rows);
    }
    add_tokens(streams, independent, typical, rows);
  }

 private:
  /// Turns the tree into multinomials, parents first. A way that fewer than one token in 1e24 takes is left out,
  /// which is far below the resolution of a uniform number.
  void compile(const Tree& tree, const std::vector<double>& inside) {
    const auto& states = tree.states();
    std::vector<double> occupancy(states.size());
    occupancy.back() = 1;
    std::vector<std::pair<double, Tree::Way>> ways;
    splits_.reserve(states.size() - size_t{2} * router().experts);
    branches_.reserve(std::min<size_t>(tree.ways().size(), size_t{16} * router().experts));
    for (size_t s = states.size(); s-- > 0;) {
      if (occupancy[s] == 0 || states[s].ways == 0 || states[s].row == tree.idle_row()) continue;
      ways.clear();
      for (const Tree::Way& way : std::span(tree.ways()).subspan(states[s].first_way, states[s].ways)) {
        const std::pair entry(occupancy[s] * (inside[way.left] * inside[way.right] / inside[s]), way);
        const auto likelier = [](const auto& a, const auto& b) { return a.first > b.first; };
        ways.insert(std::upper_bound(ways.begin(), ways.end(), entry, likelier), entry);
      }
      while (ways.size() > 1 && ways.back().first < 1e-24) ways.pop_back();
      const size_t first = branches_.size();
      splits_.push_back({states[s].row, static_cast<int32_t>(first), static_cast<int32_t>(ways.size())});
      branches_.resize(first + ways.size());
      double later = 0;
      for (size_t i = ways.size(); i-- > 0;) {
        const auto& [share, way] = ways[i];
        branches_[first + i] = {later > 0 ? Chance(share, later) : Chance(), share + later, states[way.left].row,
                                states[way.right].row};
        later += share;
        occupancy[way.left] += share;
        occupancy[way.right] += share;
      }
    }
  }

  void add_tokens(LaneStreams& streams, const Counts& tokens, double typical, std::vector<Counts>& rows) const {
    add_row(rows[root_row_], tokens);  // with one expert this is its own row, which may hold requests' visits
    run_splits(streams, splits_, branches_, typical, rows.data());
  }

  /// Requests of `size` tokens that pick alike are drawn as single tokens, and counted `size` times.
  void add_alike(LaneStreams& streams, int size, int requests_per_gpu, Counts& independent, double& typical,
                 std::vector<Counts>& rows) const {
    if (size == 1 || requests_per_gpu == 0) return;
    const int requests = demand().gpus * requests_per_gpu;
    const double correlation = demand().request_correlation;
    Counts alike{};
    draw_binomials(streams, streams.filled(requests), Chance(correlation, 1 - correlation), requests, alike);
    thread_local std::vector<Counts> once;
    clear(once, rows_);
    add_tokens(streams, alike, requests * correlation, once);
    for (int expert = 0; expert < router().experts; ++expert) {
      for (int lane = 0; lane < streams.width; ++lane) rows[expert][lane] += size * once[expert][lane];
    }
    for (int lane = 0; lane < streams.width; ++lane) independent[lane] -= size * alike[lane];
    typical -= size * requests * correlation;
  }

  std::vector<Split> splits_;
  std::vector<Branch> branches_;
  int rows_ = 0;
  int root_row_ = 0;
};

}  // namespace

std::unique_ptr<Sampler> count_sampler(const Weights& weights, const Demand& demand) {
  return std::make_unique<CountSampler>(weights, demand);
}

}  // namespace moecarlo
