#pragma once

#include "sweep/run/pool_search.hpp"

namespace moecarlo {

/// One pool of a deployment, sampled.
struct Pool {
  Shape shape;
  Point point;
  int gpus = 0;
  double requests_per_s = 0;  ///< that it could serve

  [[nodiscard]] int batch() const { return point.spec.scenario.batch().requests; }
};

struct Deployment {
  const Question* question = nullptr;
  Pool decode;
  Pool prefill;

  [[nodiscard]] int gpus() const { return decode.gpus + prefill.gpus; }
  [[nodiscard]] double requests_per_s() const { return smaller(decode.requests_per_s, prefill.requests_per_s); }
  [[nodiscard]] double output_tokens_per_s_per_gpu() const {
    return requests_per_s() * question->decode.output_tokens / gpus();
  }
  [[nodiscard]] double usd_per_million_tokens() const {
    return decode.point.spec.hardware.usd_per_million_tokens(output_tokens_per_s_per_gpu());
  }
  /// If the GPUs that are left over are paid for too.
  [[nodiscard]] double usd_per_million_tokens_all_gpus() const {
    return usd_per_million_tokens() * question->gpus / gpus();
  }
  [[nodiscard]] double user_tokens_per_s() const { return decode.point.cost.user_tokens_per_s; }
  /// The requests that are being decoded at a time, by Little's law.
  [[nodiscard]] double users() const {
    return requests_per_s() * question->decode.output_tokens / user_tokens_per_s();
  }
  [[nodiscard]] double ttft_ms() const { return question->prefill.steps_per_request * prefill.point.cost.step_ms; }
  /// The share of a pool's capacity that the other leaves in use.
  [[nodiscard]] double use_of(const Pool& pool) const { return requests_per_s() / pool.requests_per_s; }
  /// What stops the decode batch from growing: "speed", "memory" or "pinned".
  [[nodiscard]] std::string_view batch_limit() const;
  /// The same, unless "prefill" is so much the slower pool that decode does not reach that batch.
  [[nodiscard]] std::string_view limit() const;
};

struct Verdict {
  std::optional<Deployment> best;
  std::optional<Deployment> runner_up;  ///< the best with another decode width, or else another prefill width
  std::string why_none;
  // The answers to the same question, if steps took as long as one end of their range.
  std::optional<Deployment> if_faster;
  std::optional<Deployment> if_slower;
  double output_without_balancer = kUnknown;  ///< tokens a second for each GPU; 0 if nothing would qualify

  [[nodiscard]] bool has_range() const {
    return best && is_known(best->decode.point.cost.step_ms_low + best->prefill.point.cost.step_ms_low);
  }
};

/// The question must outlive the verdict.
Verdict find_deployment(const Question& question, Inputs& inputs, const Execution& how,
                        const std::function<void()>& on_trial);

}  // namespace moecarlo
