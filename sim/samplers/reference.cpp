#include <boost/random/binomial_distribution.hpp>
#include <utility>

#include "sim/samplers/descent.hpp"
#include "sim/samplers/sampler.hpp"

namespace moecarlo {
namespace {

/// Walks the experts in order. Tokens that are alike so far each take the next expert with the same probability, so
/// the number that do is binomial. It shares nothing with the tree.
class ReferenceSampler final : public Sampler {
 public:
  ReferenceSampler(const Weights& weights, const Demand& demand)
      : Sampler(weights.router, demand), states_(index({router().top_k, router().groups_kept, true}) + 1) {
    take_chance_.resize(router().experts * states_);
    std::vector<double> completions(states_);  // the weight of all ways to finish from the next expert on
    for (size_t s = 0; s < states_; ++s) completions[s] = state(s).picks == 0 ? 1 : 0;
    for (int expert = router().experts - 1; expert >= 0; --expert) {
      const std::vector<double> later = completions;
      for (size_t s = 0; s < states_; ++s) {
        const State now = state(s);
        const bool may_take = now.picks > 0 && (now.in_group || now.groups > 0);
        const double taking = may_take ? weights.take[expert] * later[after(s, expert, true)] : 0;
        completions[s] = taking + weights.skip[expert] * later[after(s, expert, false)];
        take_chance_[expert * states_ + s] = taking > 0 ? taking / completions[s] : 0;
      }
    }
  }

  void draw_counts(StreamKey key, std::span<const int64_t> steps, std::vector<Counts>& rows) const override {
    clear_rows(rows, router().experts);
    const auto by_size = demand().requests_by_size();
    for (size_t lane = 0; lane < steps.size(); ++lane) {
      Stream stream(key.then(steps[lane]));
      int independent = demand().tokens();
      for (const auto& entry : by_size) {
        const int size = entry.first;
        const int alike = binomial(entry.second, demand().request_correlation, stream);
        walk(alike, stream, [&](int expert, int count) { rows[expert][lane] += size * count; });
        independent -= size * alike;
      }
      walk(independent, stream, [&](int expert, int count) { rows[expert][lane] += count; });
    }
  }

  void draw_tokens(StreamKey key, int64_t step, const TokenVisitor& visit) const override {
    Stream stream(key.then(step));
    const auto fill = [&](std::span<int32_t> picks) {
      for (size_t at = 0; at < picks.size();) {
        size_t s = start();
        for (int expert = 0; state(s).picks > 0; ++expert) {
          const bool taken = stream.uniform() < take_chance_[expert * states_ + s];
          if (taken) picks[at++] = expert;
          s = after(s, expert, taken);
        }
      }
    };
    assemble(key.then(step), fill, visit);
  }

 private:
  struct State {
    int picks;      ///< still to make
    int groups;     ///< still to be opened, at most
    bool in_group;  ///< has a pick in the current group
  };
  [[nodiscard]] size_t index(State s) const {
    return (s.picks * (router().groups_kept + 1) + s.groups) * 2 + (s.in_group ? 1 : 0);
  }
  [[nodiscard]] State state(size_t s) const {
    const int pair = static_cast<int>(s / 2);
    return {pair / (router().groups_kept + 1), pair % (router().groups_kept + 1), s % 2 == 1};
  }
  [[nodiscard]] size_t start() const { return index({router().top_k, router().groups_kept, false}); }
  [[nodiscard]] size_t after(size_t s, int expert, bool taken) const {
    State next = state(s);
    if (taken) next = {next.picks - 1, next.groups - (next.in_group ? 0 : 1), true};
    if ((expert + 1) % router().group_size() == 0) next.in_group = false;
    return index(next);
  }

  static int binomial(int trials, double chance, Stream& stream) {
    if (trials == 0 || chance <= 0) return 0;
    return chance >= 1 ? trials : boost::random::binomial_distribution<int>(trials, chance)(stream);
  }

  template <class Record>
  void walk(int tokens, Stream& stream, const Record& record) const {
    std::vector<int> now(states_);
    std::vector<int> next(states_);
    now[start()] = tokens;
    for (int expert = 0; expert < router().experts; ++expert, now.swap(next)) {
      for (size_t s = 0; s < states_; ++s) {
        const int here = std::exchange(now[s], 0);
        if (here == 0) continue;
        const int taking = binomial(here, take_chance_[expert * states_ + s], stream);
        if (taking > 0) next[after(s, expert, true)] += taking;
        next[after(s, expert, false)] += here - taking;
        record(expert, taking);
      }
    }
  }

  size_t states_;
  std::vector<double> take_chance_;  ///< [expert, state]
};

}  // namespace

std::unique_ptr<Sampler> reference_sampler(const Weights& weights, const Demand& demand) {
  return std::make_unique<ReferenceSampler>(weights, demand);
}

}  // namespace moecarlo
