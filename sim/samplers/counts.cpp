#include "sim/samplers/counts.hpp"

#include "sim/memo.hpp"
#include "sim/simd/weight_kernels.hpp"

namespace moecarlo {
namespace {

/// It does not depend on the batch, and takes as long to make as to run, so searches over batches share it.
std::shared_ptr<const Descent> descent_for(const Weights& weights, bool any_weights, int batches) {
  static Memo<Descent> made(size_t{16} << 20U);
  const Router& router = weights.router;
  const auto tree = Tree::of(router);
  const StreamKey shape = StreamKey{}.then(router.top_k).then(router.groups).then(router.groups_kept);
  const auto make = [&] {
    Descent descent(tree, weights, {}, any_weights);
    descent.repeat(batches);
    return descent;
  };
  return made.get(hashed(hashed(shape.then(any_weights ? 1 : 0).then(batches), weights.take), weights.skip), make,
                  sizeof(Branch) * tree->ways().size() + sizeof(Split) * tree->states().size());
}

}  // namespace

const Reals* lane_inside(const Tree& tree, const LaneWeights* weights) {
  if (weights == nullptr) return nullptr;
  thread_local std::vector<Reals> inside;
  if (inside.size() < tree.states().size()) inside.resize(tree.states().size());
  weigh_states(tree, *weights, inside.data());
  return inside.data();
}

CountSampler::CountSampler(const Weights& weights, const Demand& demand, bool any_weights, int batches)
    : Sampler(weights.router, demand),
      descent_(descent_for(weights, any_weights, batches)),
      batches_(batches),
      requests_(demand.requests_by_size()) {}

void CountSampler::draw_counts(StreamKey key, std::span<const int64_t> steps, std::vector<Counts>& rows) const {
  draw_with(nullptr, key, steps, filled_with(1), 1, rows);
}

void CountSampler::draw_with(const LaneWeights* weights, StreamKey key, std::span<const int64_t> steps,
                             const Counts& repeats, int typical_repeats, std::vector<Counts>& rows) const {
  LaneStreams streams(key, steps);
  const Reals* inside = lane_inside(descent_->tree(), weights);
  const auto repeated = [&](int count) {
    Counts counts{};
    for (int lane = 0; lane < streams.used; ++lane) counts[lane] = count * repeats[lane];
    return counts;
  };
  const int all_rows = batches_ * batch_rows();
  const int root = descent_->root_row(0);
  clear_rows(rows, all_rows);
  for (int first = 0; first < all_rows; first += batch_rows()) rows[first + root] = repeated(demand().tokens());
  double typical = static_cast<double>(demand().tokens()) * typical_repeats;
  const double correlation = demand().request_correlation;
  // Requests that pick alike are drawn as single tokens, and counted as often as they have tokens.
  for (const auto& [size, requests] : requests_) {
    const double typical_requests = static_cast<double>(requests) * typical_repeats;
    thread_local std::vector<Counts> once;
    clear_rows(once, all_rows);
    for (int first = 0; first < all_rows; first += batch_rows()) {
      draw_binomials(streams, repeated(requests), Chance(correlation, 1 - correlation), typical_requests,
                     once[first + root]);
      add_weighted(once[first + root], -size, rows[first + root]);
    }
    typical -= size * typical_requests * correlation;
    descent_->run(streams, typical_requests * correlation, inside, once.data());
    for (int first = 0; first < all_rows; first += batch_rows()) {
      for (int row = first; row < first + router().experts; ++row) add_weighted(once[row], size, rows[row]);
    }
  }
  descent_->run(streams, typical, inside, rows.data());
}

std::unique_ptr<Sampler> count_sampler(const Weights& weights, const Demand& demand) {
  return std::make_unique<CountSampler>(weights, demand, false);
}

}  // namespace moecarlo
