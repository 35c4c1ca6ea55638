#include "sim/samplers/descent.hpp"
#include "sim/samplers/sampler.hpp"

namespace moecarlo {
namespace {

/// GPUs' tokens are independent of each other, so each GPU's counts are an exact draw of their own.
class SourceSampler final : public Sampler {
 public:
  SourceSampler(const Weights& weights, const Demand& demand) : Sampler(weights.router, demand) {
    for (int gpu = 0; gpu < demand.gpus; ++gpu) {
      const Batch batch = demand.batch_of(gpu);
      auto& sampler = by_batch_[{batch.tokens, batch.requests}];
      if (!sampler) sampler = count_sampler(weights, {1, batch, demand.request_correlation});
    }
  }

  bool draw_by_source(StreamKey key, std::span<const int64_t> steps, const SourceVisitor& visit) const override {
    thread_local std::vector<Counts> own;
    for (int gpu = 0; gpu < demand().gpus; ++gpu) {
      const Batch batch = demand().batch_of(gpu);
      by_batch_.at({batch.tokens, batch.requests})->draw_counts(key.then(-1 - gpu), steps, own);
      visit(gpu, std::span(own).first(router().experts));
    }
    return true;
  }

  void draw_counts(StreamKey key, std::span<const int64_t> steps, std::vector<Counts>& rows) const override {
    clear_rows(rows, router().experts);
    draw_by_source(key, steps, [&](int /*gpu*/, std::span<const Counts> counts) {
      for (size_t expert = 0; expert < counts.size(); ++expert) add_row(rows[expert], counts[expert]);
    });
  }

 private:
  std::map<std::pair<int, int>, std::unique_ptr<Sampler>> by_batch_;
};

}  // namespace

std::unique_ptr<Sampler> source_sampler(const Weights& weights, const Demand& demand) {
  return std::make_unique<SourceSampler>(weights, demand);
}

}  // namespace moecarlo
