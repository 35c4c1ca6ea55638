#include "sim/dispatch/by_class.hpp"

#include <map>
#include <numeric>
#include <unordered_map>

#include "sim/dispatch/class_tree.hpp"
#include "sim/samplers/counts.hpp"

namespace moecarlo {

class ClassSampler::Builder {
 public:
  Builder(const Weights& weights, const Demand& demand, const TokenDispatcher& dispatcher)
      : weights_(&weights), demand_(&demand), dispatcher_(&dispatcher), correlated_(demand.correlated()) {
    // Beyond this, the turns themselves are the kinds.
    constexpr uint64_t kLargestPeriod = uint64_t{1} << 40U;
    for (const int32_t expert : dispatcher.layout().replicated) {
      if (period_ < kLargestPeriod) period_ = std::lcm(period_, dispatcher.layout().copies_of(expert).size());
    }
    if (period_ >= kLargestPeriod) period_ = UINT64_MAX;
  }

  /// Sorts the group's tokens and requests into kinds. Returns false if there are too many.
  bool find_kinds() {
    constexpr size_t kMostKinds = 1024;
    for (int gpu = 0; gpu < demand_->gpus; ++gpu) {
      const Batch batch = demand_->batch_of(gpu);
      const int requests = batch.tokens == 0 ? 0 : correlated_ ? batch.requests : 1;
      for (int request = 0, first = 0; request < requests; ++request) {
        const int size = correlated_ ? batch.size_of(request) : batch.tokens;
        if (!add_request(gpu, first, size, kMostKinds)) return false;
        first += size;
      }
    }
    return !tokens_.empty();
  }

  std::vector<Pass> passes(bool any_weights) {
    const auto tree = std::make_shared<const Tree>(tree_for_copies(weights_->router, dispatcher_->layout()));
    std::vector<Pass> all;
    double independent = demand_->tokens();
    for (auto& [size, kinds] : requests_) {
      all.push_back(make_pass(std::move(kinds), demand_->request_correlation, tree, any_weights));
      independent -= size * all.back().typical_units;
    }
    all.push_back(make_pass(std::move(tokens_), independent / demand_->tokens(), tree, any_weights));
    return all;
  }

 private:
  int32_t kind_of(int gpu, int token) {
    const auto turn = dispatcher_->rule().turn;
    const auto [entry, fresh] =
        token_numbers_.try_emplace(turn != nullptr ? turn(gpu, token) % period_ : gpu, tokens_.size());
    if (fresh) {
      tokens_.push_back({{{entry->second, 1}}, 0});
      examples_.emplace_back(gpu, token);
    }
    return entry->second;
  }

  bool add_request(int gpu, int first, int size, size_t most_kinds) {
    const int run = dispatcher_->rule().turn != nullptr ? 1 : size;  // of tokens that are surely of one kind
    uint64_t signature = 0;                                          // the same for the same kinds in any order
    for (int token = first; token < first + size; token += run) {
      const int32_t kind = kind_of(gpu, token);
      if (tokens_.size() > most_kinds) return false;
      tokens_[kind].count += run;
      signature += run * mix(kind);
    }
    if (!correlated_ || size == 1) return true;
    std::vector<UnitKind>& kinds = requests_[size];
    const auto [entry, fresh] = request_numbers_.try_emplace(signature, kinds.size());
    if (fresh) {
      std::map<int32_t, int32_t> held;
      for (int token = first; token < first + size; token += run) held[kind_of(gpu, token)] += run;
      kinds.push_back({{held.begin(), held.end()}, 0});
    }
    ++kinds[entry->second].count;
    return kinds.size() <= most_kinds;
  }

  [[nodiscard]] int32_t row_for(int expert, int32_t token_kind) const {
    return dispatcher_->row_for(expert, examples_[token_kind].first, examples_[token_kind].second);
  }

  /// Units have one label at an expert if they send as many tokens to each of its copies.
  [[nodiscard]] std::vector<int32_t> labels_at(int expert, const std::vector<UnitKind>& kinds) const {
    std::vector<uint64_t> signatures;
    std::vector<int32_t> labels;
    labels.reserve(kinds.size());
    for (const UnitKind& kind : kinds) {
      uint64_t signature = 0;
      for (const auto& [token_kind, tokens] : kind.tokens) signature += tokens * mix(row_for(expert, token_kind));
      labels.push_back(static_cast<int32_t>(std::ranges::find(signatures, signature) - signatures.begin()));
      if (labels.back() == std::ssize(signatures)) signatures.push_back(signature);
    }
    return labels;
  }

  /// `share` of the units take part in a typical step.
  [[nodiscard]] Pass make_pass(std::vector<UnitKind> kinds, double share, const std::shared_ptr<const Tree>& tree,
                               bool any_weights) const {
    const SlotLayout& layout = dispatcher_->layout();
    double units = 0;
    for (const UnitKind& kind : kinds) units += kind.count;
    Labels labels{{}, std::vector<std::vector<int32_t>>(layout.experts())};
    for (const UnitKind& kind : kinds) labels.shares.push_back(kind.count / units);
    for (const int32_t expert : layout.replicated) labels.by_expert[expert] = labels_at(expert, kinds);
    Pass pass{std::move(kinds), units * share, Descent(tree, *weights_, labels, any_weights), {}};
    for (int expert = 0; expert < layout.experts(); ++expert) {
      const auto& own = labels.by_expert[expert];
      int32_t next = 0;
      for (size_t kind = 0; kind < std::max<size_t>(own.size(), 1); ++kind) {
        if (!own.empty() && own[kind] != next) continue;
        add_transfers(expert, pass.descent.leaf_row(expert, next++), pass.kinds[kind], pass.transfers);
      }
    }
    return pass;
  }

  void add_transfers(int expert, int32_t from, const UnitKind& kind, std::vector<Transfer>& transfers) const {
    const auto first = std::ssize(transfers);
    for (const auto& [token_kind, tokens] : kind.tokens) {
      const int32_t to = row_for(expert, token_kind);
      const auto same = std::ranges::find(transfers.begin() + first, transfers.end(), to, &Transfer::to);
      if (same == transfers.end()) {
        transfers.push_back({from, to, tokens});
      } else {
        same->weight += tokens;
      }
    }
  }

  const Weights* weights_;
  const Demand* demand_;
  const TokenDispatcher* dispatcher_;
  bool correlated_;
  uint64_t period_ = 1;  ///< turns that differ by this go to the same copy of every expert
  std::vector<UnitKind> tokens_;
  std::vector<std::pair<int, int>> examples_;      ///< a GPU and a token's index, for each kind of token
  std::map<int, std::vector<UnitKind>> requests_;  ///< by size
  std::unordered_map<uint64_t, int32_t> token_numbers_;
  std::unordered_map<uint64_t, int32_t> request_numbers_;
};

std::optional<ClassSampler> ClassSampler::make(const Weights& weights, const Demand& demand,
                                               const TokenDispatcher& dispatcher, bool any_weights) {
  Builder builder(weights, demand, dispatcher);
  if (!builder.find_kinds()) return std::nullopt;
  ClassSampler sampler;
  sampler.passes_ = builder.passes(any_weights);
  sampler.correlation_ = demand.request_correlation;
  return sampler;
}

void ClassSampler::draw(const LaneWeights* weights, StreamKey key, std::span<const int64_t> steps,
                        Counts* rows) const {
  LaneStreams streams(key, steps);
  const Pass& singles = passes_.back();
  const Reals* inside = lane_inside(singles.descent.tree(), weights);
  thread_local std::vector<Counts> independent;
  thread_local std::vector<Counts> own;
  independent.resize(singles.kinds.size());
  std::ranges::transform(singles.kinds, independent.begin(),
                         [&](const UnitKind& kind) { return streams.filled(kind.count); });
  const Chance alike(correlation_, 1 - correlation_);
  for (const Pass& pass : passes_) {
    clear_rows(own, pass.descent.rows());
    for (int number = 0; number < std::ssize(pass.kinds); ++number) {
      const UnitKind& kind = pass.kinds[number];
      Counts units = &pass == &singles ? independent[number] : Counts{};
      if (&pass != &singles) {
        draw_binomials(streams, streams.filled(kind.count), alike, kind.count, units);
        for (const auto& [token_kind, tokens] : kind.tokens) add_weighted(units, -tokens, independent[token_kind]);
      }
      add_weighted(units, 1, own[pass.descent.root_row(number)]);
    }
    pass.descent.run(streams, pass.typical_units, inside, own.data());
    for (const Transfer& transfer : pass.transfers)
      add_weighted(own[transfer.from], transfer.weight, rows[transfer.to]);
  }
}

double ClassSampler::effort() const {
  double effort = 0;
  for (const Pass& pass : passes_) effort += pass.descent.effort(pass.typical_units);
  return effort;
}

}  // namespace moecarlo
