#include "sweep/run/deployment.hpp"

#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

class DeploymentSearch {
 public:
  DeploymentSearch(const Question& question, Inputs& inputs, const Execution& how)
      : question_(&question), decode_(question.decode, inputs, how), prefill_(question.prefill, inputs, how) {}

  /// The best, leaving out one width of each pool, or none for 0.
  std::optional<Deployment> best(int not_decode_ep, int not_prefill_ep) {
    while (const auto pools =
               best_pools(without(decode_, not_decode_ep), without(prefill_, not_prefill_ep), question_->gpus)) {
      const bool decode_changed = decode_.refine(pools->decode);
      if (prefill_.refine(pools->prefill) || decode_changed) continue;
      return Deployment{question_,
                        {question_->decode.shapes[pools->decode], decode_.point(pools->decode), pools->decode_gpus,
                         pools->decode_requests_per_s},
                        {question_->prefill.shapes[pools->prefill], prefill_.point(pools->prefill),
                         pools->prefill_gpus, pools->prefill_requests_per_s}};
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

Verdict find_deployment(const Question& question, Inputs& inputs, const Execution& how) {
  DeploymentSearch search(question, inputs, how);
  Verdict verdict{search.best(0, 0), {}, ""};
  if (!verdict.best) return {{}, {}, search.why_none()};
  verdict.runner_up = search.best(verdict.best->decode.shape.ep, 0);
  if (!verdict.runner_up) verdict.runner_up = search.best(0, verdict.best->prefill.shape.ep);
  return verdict;
}

}  // namespace moecarlo
