#include "sweep/run/deployment.hpp"

#include "io/formats/text/words.hpp"
#include "sweep/resolve/keys.hpp"
#include "sweep/resolve/model_keys.hpp"

namespace moecarlo {
namespace {

class DeploymentSearch {
 public:
  DeploymentSearch(const Question& question, Inputs& inputs, const Execution& how,
                   const std::function<void()>& on_trial)
      : question_(&question),
        decode_(question.decode, inputs, how, on_trial),
        prefill_(question.prefill, inputs, how, on_trial) {}

  std::optional<Deployment> begin(SearchTerms terms) {
    decode_.begin(terms);
    prefill_.begin(terms);
    return best(0, 0);
  }

  /// The best, leaving out one width of each pool, or none for 0.
  std::optional<Deployment> best(int not_decode_ep, int not_prefill_ep) {
    while (const auto pools =
               best_pools(without(decode_, not_decode_ep), without(prefill_, not_prefill_ep), question_->gpus)) {
      const bool decode_changed = decode_.refine(pools->decode);
      if (!prefill_.refine(pools->prefill) && !decode_changed) return with_ties_broken(*pools);
    }
    return std::nullopt;
  }

  std::string why_none() {
    const auto decode_ep = decode_.narrowest();
    if (!decode_ep) return why_no_pool(question_->decode, decode_);
    const auto prefill_ep = prefill_.narrowest();
    if (!prefill_ep) return why_no_pool(question_->prefill, prefill_);
    return fmt::format(
        "the narrowest groups that fit in memory and meet the targets are EP{} for decode and EP{} for prefill, "
        "which "
        "need {} GPUs, and gpus = {}",
        *decode_ep, *prefill_ep, *decode_ep + *prefill_ep, question_->gpus);
  }

 private:
  /// Ties go to using the GPUs, and then to the sooner first token.
  Deployment with_ties_broken(const Pools& best) {
    // A smaller difference in throughput for each GPU is within the sampling error of a usual run.
    constexpr double kTie = 0.002;
    const Pools pools = fullest_pools(decode_.offers()[best.decode], prefill_.offers()[best.prefill],
                                      question_->gpus, (1 - kTie) * best.requests_per_s_per_gpu());
    const Point prompts = prefill_.smallest_serving(best.prefill, pools.requests_per_s() / pools.prefill_gpus);
    const double prompts_per_s = pools.prefill_gpus * question_->prefill.requests_per_step(prompts.spec) *
                                 kMsPerSecond / prompts.cost.step_ms;
    return {question_,
            {question_->decode.shapes[best.decode], decode_.point(best.decode), pools.decode_gpus,
             pools.decode_requests_per_s},
            {question_->prefill.shapes[best.prefill], prompts, pools.prefill_gpus, prompts_per_s}};
  }

  static std::vector<Offer> without(const PoolSearch& search, int ep) {
    std::vector<Offer> offers = search.offers();
    for (Offer& offer : offers) {
      if (offer.ep == ep) offer.requests_per_s_per_gpu = 0;
    }
    return offers;
  }

  static std::string why_no_pool(const PoolQuestion& pool, PoolSearch& search) {
    const bool is_decode = pool.phase == Phase::kDecode;
    if (std::ranges::none_of(pool.shapes, &Shape::fits)) {
      const Shape nearest =
          std::ranges::min(pool.shapes, {}, [](const Shape& one) { return one.least_memory.needed_gb(); });
      return fmt::format(
          "no {} group fits in memory: the nearest, EP{} with {} on a GPU, needs {:.1f} GB of {}; give more GPUs, "
          "or "
          "lighter formats",
          is_decode ? "decode" : "prefill", nearest.ep, counted(nearest.least_batch, "request"),
          nearest.least_memory.needed_gb(), nearest.least_memory.capacity_gb);
    }
    const Point point = search.fastest();
    if (!is_known(point.cost.step_ms)) return "no decode group has a step time, as the other warnings explain";
    const std::string fastest = fmt::format("the fastest, EP{} with {} on a GPU,", point.spec.scenario.gpus(),
                                            counted(point.spec.scenario.batch().requests, "request"));
    if (!is_decode) {
      return fmt::format("no prefill group meets max_ttft_ms = {}: {} takes {:.0f} ms",
                         or_unknown(pool.max_ttft_ms), fastest, pool.steps_per_request * point.cost.step_ms);
    }
    return fmt::format(
        "no decode group meets min_user_speed = {}: {} gives {:.1f} tokens/s{}",
        or_unknown(point.spec.serving.min_user_speed), fastest, point.cost.user_tokens_per_s,
        point.spec.serving.tokens_per_request == 1 ? "; drafts (tokens_per_request) would raise it" : "");
  }

  const Question* question_;
  PoolSearch decode_;
  PoolSearch prefill_;
};

/// The output for each GPU under other keys, at a glance; 0 if nothing then qualifies.
double output_with(Row keys, const Row& changes, Inputs& inputs, const Execution& how,
                   const std::function<void()>& on_trial) {
  keys.overlay(changes);
  const Question question = resolve_question(keys, inputs);
  const auto best = DeploymentSearch(question, inputs, how, on_trial).begin({.at_a_glance = true});
  return best ? best->output_tokens_per_s_per_gpu() : 0;
}

}  // namespace

std::string_view Deployment::batch_limit() const {
  if (question->decode.batch_is_pinned) return "pinned";
  return decode.batch() == decode.shape.most_batch ? "memory" : "speed";
}

std::string_view Deployment::limit() const {
  // Whole groups never match exactly, so one pool always has a little room.
  constexpr double kMatched = 0.95;
  return use_of(decode) < kMatched ? "prefill" : batch_limit();
}

Verdict find_deployment(const Question& question, Inputs& inputs, const Execution& how,
                        const std::function<void()>& on_trial) {
  DeploymentSearch search(question, inputs, how, on_trial);
  Verdict verdict;
  verdict.best = search.begin({});
  if (!verdict.best) {
    verdict.why_none = search.why_none();
    if (const std::string words = fp8_keys(question.decode.shapes.front().keys, inputs); !words.empty()) {
      const bool helps = output_with(question.keys, parse_keys(words), inputs, how, on_trial) > 0;
      verdict.why_none += fmt::format("; FP8 ({}) {}", words, helps ? "would qualify" : "would not be enough");
    }
    return verdict;
  }
  verdict.runner_up = search.best(verdict.best->decode.shape.ep, 0);
  if (!verdict.runner_up) verdict.runner_up = search.best(0, verdict.best->prefill.shape.ep);
  if (verdict.has_range()) {
    verdict.if_faster = search.begin({&StepCost::step_ms_low, true});
    verdict.if_slower = search.begin({&StepCost::step_ms_high, true});
  }
  if (question.unbalancing && std::max(verdict.best->decode.shape.ep, verdict.best->prefill.shape.ep) > 1)
    verdict.output_without_balancer = output_with(question.keys, *question.unbalancing, inputs, how, on_trial);
  return verdict;
}

}  // namespace moecarlo
