#include "sim/samplers/descent.hpp"
#include "sim/samplers/sampler.hpp"

namespace moecarlo {
namespace {

/// Each request is a random run of a trace. The key must be the same in every layer, so that the run is too.
class TraceReplay final : public Sampler {
 public:
  TraceReplay(const Traffic& traffic, int layer, const Demand& demand)
      : Sampler({traffic.experts, traffic.top_k}, demand), traffic_(&traffic), layer_(layer) {
    for (int gpu = 0; gpu < demand.gpus; ++gpu) {
      const Batch batch = demand.batch_of(gpu);
      if (batch.tokens == 0) continue;
      for (const int size : {batch.short_size(), batch.short_size() + 1})
        runs_.try_emplace(size, traffic.trace, size);
    }
  }

  void draw_tokens(StreamKey key, int64_t step, const TokenVisitor& visit) const override {
    Stream stream(key.then(step));
    int gpu = -1;
    Batch batch{0, 0};
    int request = 0;
    int64_t token = 0;
    int64_t end = 0;
    const auto fill = [&](std::span<int32_t> picks) {
      for (size_t at = 0; at < picks.size(); ++token) {
        if (token == end) {
          for (; request == batch.requests || batch.tokens == 0; request = 0) batch = demand().batch_of(++gpu);
          const int size = batch.size_of(request++);
          const Runs& runs = runs_.at(size);
          token = runs.start(static_cast<int64_t>(stream.uniform() * static_cast<double>(runs.count())));
          end = token + size;
        }
        for (int j = 0; j < traffic_->top_k; ++j) picks[at++] = traffic_->pick(token, layer_, j);
      }
    };
    assemble(key, fill, visit);
  }

 private:
  const Traffic* traffic_;
  int layer_;
  std::map<int, Runs> runs_;  ///< by the size of a request
};

class SeriesReplay final : public Sampler {
 public:
  SeriesReplay(const Traffic& traffic, int layer, const Demand& demand, int64_t first_step)
      : Sampler({traffic.experts, traffic.top_k}, demand),
        traffic_(&traffic),
        layer_(layer),
        first_step_(first_step) {}

  void draw_counts(StreamKey /*key*/, std::span<const int64_t> steps, std::vector<Counts>& rows) const override {
    clear_rows(rows, traffic_->experts);
    for (size_t lane = 0; lane < steps.size(); ++lane) {
      const int64_t at = ((first_step_ + steps[lane]) * traffic_->layers + layer_) * traffic_->experts;
      for (int expert = 0; expert < traffic_->experts; ++expert) rows[expert][lane] = traffic_->series[at + expert];
    }
  }

 private:
  const Traffic* traffic_;
  int layer_;
  int64_t first_step_;
};

}  // namespace

std::unique_ptr<Sampler> replay_sampler(const Traffic& traffic, int layer, const Demand& demand,
                                        int64_t first_step) {
  const Demand as_recorded{demand.gpus, demand.batch, 0, demand.unequal};
  if (traffic.trace.tokens > 0) return std::make_unique<TraceReplay>(traffic, layer, as_recorded);
  return std::make_unique<SeriesReplay>(traffic, layer, as_recorded, first_step);
}

}  // namespace moecarlo
