#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "sim/routing/traffic.hpp"
#include "sim/routing/tree.hpp"
#include "sim/simd/lanes.hpp"

namespace moecarlo {

/// Consecutive tokens of one GPU, with their picks as [token, pick].
struct TokenRun {
  int gpu = 0;
  int first_token = 0;
  std::span<const int32_t> picks;
};
using TokenVisitor = std::function<void(const TokenRun&)>;

/// Is shown one GPU's visits to each expert.
using SourceVisitor = std::function<void(int gpu, std::span<const Counts>)>;

/// Draws one layer's visits. A step's result depends only on the key and the step's number.
class Sampler {
 public:
  Sampler(const Router& router, const Demand& demand) : router_(router), demand_(demand) {}
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  virtual ~Sampler() = default;

  /// Sets `rows[expert][lane]` to the expert's visits in `steps[lane]`, and to 0 in the lanes that fill up the last
  /// vector. There are at most kLanes steps. `rows` grows as needed.
  virtual void draw_counts(StreamKey key, std::span<const int64_t> steps, std::vector<Counts>& rows) const;
  /// Shows every token of a step to `visit`. Samplers that have no tokens throw.
  virtual void draw_tokens(StreamKey key, int64_t step, const TokenVisitor& visit) const;

  /// Shows each GPU's counts to `visit`, or returns false if this sampler does not draw them that way.
  virtual bool draw_by_source(StreamKey /*key*/, std::span<const int64_t> /*steps*/,
                              const SourceVisitor& /*visit*/) const {
    return false;
  }

 protected:
  [[nodiscard]] const Router& router() const { return router_; }
  [[nodiscard]] const Demand& demand() const { return demand_; }
  /// Builds a step's requests from independent tokens, which `fill` writes as [token, pick].
  void assemble(StreamKey key, const std::function<void(std::span<int32_t>)>& fill,
                const TokenVisitor& visit) const;

  /// Tokens are handed over in runs of at most this many.
  static constexpr int kRunTokens = 256;

 private:
  Router router_;
  Demand demand_;
};

/// Expert by expert with Boost.Random: slow, and simple enough to be plainly right.
std::unique_ptr<Sampler> reference_sampler(const Weights& weights, const Demand& demand);
/// Counts on the tree, by vector binomials.
std::unique_ptr<Sampler> count_sampler(const Weights& weights, const Demand& demand);
/// The same, for each source GPU on its own.
std::unique_ptr<Sampler> source_sampler(const Weights& weights, const Demand& demand);
/// Token by token.
std::unique_ptr<Sampler> token_sampler(const Weights& weights, const Demand& demand);
/// Recorded tokens, or recorded steps, where step 0 is number `first_step` of the series.
std::unique_ptr<Sampler> replay_sampler(const Traffic& traffic, int layer, const Demand& demand,
                                        int64_t first_step);

struct SamplerKind {
  std::string_view name;
  std::unique_ptr<Sampler> (*make)(const Weights&, const Demand&);
  Detail detail;
};
std::span<const SamplerKind> sampler_kinds();

/// The one that is `asked` for, or for null the fastest, from the keys alone. Where origins are `needed`, it is the
/// one to use if a ClassSampler does not serve.
const SamplerKind& choose_sampler(const SamplerKind* asked, const Router& router, const Demand& demand,
                                  Detail needed);

}  // namespace moecarlo
