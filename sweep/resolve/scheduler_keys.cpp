#include "sweep/resolve/scheduler_keys.hpp"

#include "io/config/keys/choices.hpp"
#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

std::vector<int> graph_sizes_of(const Row& keys, const SchedulerDefaults& usual) {
  std::vector<int> sizes;
  if (!keys.has("graph_sizes")) {
    sizes = {1, 2, 4};
    for (const auto& [most, step] : usual.graph_steps) {
      while (sizes.back() < most) sizes.push_back(static_cast<int>(round_up(sizes.back() + 1, step)));
    }
  } else if (plain_name(keys.text("graph_sizes")) != "none") {
    for (const std::string_view word : split(keys.text("graph_sizes"), ',')) {
      const double size = parse_number(trim(word)).value_or(0);
      if (!(size >= 1 && size <= Field("max_batch_tokens")->most && size == std::floor(size)))
        refuse("graph_sizes: {} is not allowed; it must be none, or whole numbers such as 1,2,4,8", quote(word));
      sizes.push_back(static_cast<int>(size));
    }
    std::ranges::sort(sizes);
  }
  return sizes;
}

/// The engine's own, but no more than could be of use: the launch command reserves buffers and graphs for it.
double usual_max_requests(double engines, const PoolPlan& pool, const ExpectedLoad& load) {
  constexpr double kRoomForShortOnes = 2;
  const double held = pool.cache.capacity_bytes / pool.cache.bytes_of(1, load.mean_context);
  return std::max(1.0, std::min({engines, std::ceil(kRoomForShortOnes * held), load.concurrency}));
}

}  // namespace

Scheduling resolve_scheduling(Row& keys, const PoolPlan& pool, const ExpectedLoad& load) {
  const Spec& spec = pool.point.spec;
  const SchedulerDefaults usual = pool.point.engine->scheduler();
  const double ranks = usual.limits_are_of_instance ? pool.layout().ranks() : 1;
  const double verified = spec.model.speculation.verified_tokens;
  Scheduling rules = usual.scheduling;
  if (pool.role == PoolRole::kPrefill) rules.policy = usual.prefill_pool_policy;
  keys.fill("rank_policy", intern(std::ranges::find(kRankPolicies, rules.policy, &Named<RankPolicy>::value)->name));
  keys.fill("mixed_steps", rules.mixes_steps ? 1 : 0);
  keys.fill("prefill_wait_steps", 0);
  keys.fill(
      "max_batch_tokens",
      std::ceil((spec.hardware.roof_tflops[kFp4Roof] ? usual.max_tokens_with_fp4 : rules.max_tokens) / ranks));
  keys.fill("max_batch_requests", usual_max_requests(std::ceil(rules.max_requests / ranks), pool, load));
  const bool shares_budget = pool.role == PoolRole::kBoth && keys.flag("mixed_steps");
  if (shares_budget && keys["max_batch_tokens"] < verified)
    refuse("max_batch_tokens = {} is less than one request's tokens_per_request = {}", keys["max_batch_tokens"],
           verified);
  const double most_requests = std::min(keys["max_batch_requests"],
                                        shares_budget ? std::floor(keys["max_batch_tokens"] / verified) : INFINITY);
  const double decode_tokens = shares_budget ? most_requests * verified : 0;
  keys.fill("chunked_prefill",
            rules.chunks_prompts || load.longest_prompt + decode_tokens > keys["max_batch_tokens"] ? 1 : 0);

  rules.policy = find_named(kRankPolicies, keys.text("rank_policy")).value;
  rules.max_requests = static_cast<int>(most_requests);
  rules.max_tokens = keys.whole("max_batch_tokens");
  rules.chunks_prompts = keys.flag("chunked_prefill");
  rules.mixes_steps = keys.flag("mixed_steps");
  rules.wait_steps = keys.whole("prefill_wait_steps");
  rules.graphs.sizes = graph_sizes_of(keys, usual);
  rules.graphs.pad_alone =
      rules.graphs.pad_alone && sends_to_experts(pool.layout(), spec.serving.step.exchange.collective);
  return rules;
}

}  // namespace moecarlo
