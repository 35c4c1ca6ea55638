#include "sim/samplers/descent.hpp"
#include "sim/samplers/sampler.hpp"

namespace moecarlo {
namespace {

/// Each request is a random run of a trace. The key must be the same in every layer, so that the run is too.
class TraceReplay final : public Sampler {
 public:
  TraceReplay(const Traffic& traffic, int layer, const Demand& demand)
      : Sampler({traffic.experts, traffic.top_k}, demand),
        traffic_(&traffic),
        layer_(layer),
        runs_{Runs(traffic.trace, demand.batch.short_size()), Runs(traffic.trace, demand.batch.short_size() + 1)} {}

  void draw_tokens(StreamKey key, int64_t step, const TokenVisitor& visit) const override {
    Stream stream(key.then(step));
    const Batch& batch = demand().batch;
    int request = 0;
    int64_t token = 0;
    int64_t end = 0;
    const auto fill = [&](std::span<int32_t> picks) {
      for (size_t at = 0; at < picks.size(); ++token) {
        if (token == end) {
          const int size = batch.size_of(request++ % batch.requests);
          const Runs& runs = runs_[size - batch.short_size()];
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
  std::array<Runs, 2> runs_;  ///< for the shorter and the longer requests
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
  const Demand as_recorded{demand.gpus, demand.batch, 0};
  if (traffic.trace.tokens > 0) return std::make_unique<TraceReplay>(traffic, layer, as_recorded);
  return std::make_unique<SeriesReplay>(traffic, layer, as_recorded, first_step);
}

}  // namespace moecarlo
