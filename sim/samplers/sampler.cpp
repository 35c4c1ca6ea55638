#include "sim/samplers/sampler.hpp"

#include <algorithm>

#include "sim/named.hpp"
#include "sim/samplers/descent.hpp"

namespace moecarlo {
namespace {

constexpr std::array<SamplerKind, 4> kKinds{{
    {"reference", reference_sampler, Detail::kTokens},
    {"counts", count_sampler, Detail::kCounts},
    {"counts_by_gpu", source_sampler, Detail::kSources},
    {"tokens", token_sampler, Detail::kTokens},
}};

}  // namespace

std::span<const SamplerKind> sampler_kinds() { return kKinds; }

const SamplerKind& choose_sampler(const SamplerKind* asked, const Router& router, const Demand& demand,
                                  Detail needed) {
  if (asked != nullptr && asked->detail >= needed) return *asked;
  // The crossing point of the two samplers' benchmarks.
  const int64_t tokens = needed == Detail::kSources ? demand.batch.tokens : demand.tokens();
  const bool few = tokens * router.top_k * (router.limits_groups() ? 4 : 1) <= router.experts;
  return find_named(kKinds, needed == Detail::kTokens || few ? "tokens"
                            : needed == Detail::kSources     ? "counts_by_gpu"
                                                             : "counts");
}

void Sampler::draw_counts(StreamKey key, std::span<const int64_t> steps, std::vector<Counts>& rows) const {
  clear_rows(rows, router_.experts);
  for (size_t lane = 0; lane < steps.size(); ++lane) {
    draw_tokens(key, steps[lane], [&](const TokenRun& run) {
      for (const int32_t expert : run.picks) ++rows[expert][lane];
    });
  }
}

void Sampler::draw_tokens(StreamKey /*key*/, int64_t /*step*/, const TokenVisitor& /*visit*/) const {
  throw std::logic_error("this sampler draws counts, not tokens");
}

void Sampler::assemble(StreamKey key, const std::function<void(std::span<int32_t>)>& fill,
                       const TokenVisitor& visit) const {
  const size_t k = router_.top_k;
  const bool correlated = demand_.correlated();
  thread_local std::vector<int32_t> pool;
  thread_local std::vector<int32_t> shared;
  shared.resize(k);
  Stream coins(key.then(-1));
  std::span<int32_t> unused;
  int undrawn = demand_.tokens();
  int left_in_request = 0;
  bool alike = false;
  for (int gpu = 0; gpu < demand_.gpus; ++gpu) {
    const Batch batch = demand_.batch_of(gpu);
    int request = 0;
    for (int first = 0; first < batch.tokens;) {
      if (unused.empty()) {
        pool.resize(std::min(undrawn, kRunTokens) * k);
        undrawn -= std::min(undrawn, kRunTokens);
        fill(unused = pool);
      }
      const auto picks = unused.first(std::min(unused.size(), (batch.tokens - first) * k));
      for (size_t at = 0; correlated && at < picks.size(); at += k, --left_in_request) {
        if (left_in_request == 0) {
          left_in_request = batch.size_of(request++);
          alike = coins.uniform() < demand_.request_correlation;
          std::copy_n(&picks[at], k, shared.begin());
        } else if (alike) {
          std::copy_n(shared.begin(), k, &picks[at]);
        }
      }
      visit({gpu, first, picks});
      first += static_cast<int>(picks.size() / k);
      unused = unused.subspan(picks.size());
    }
  }
}

}  // namespace moecarlo
