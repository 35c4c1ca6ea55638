#include "sweep/commands/deployment_table.hpp"

#include "io/formats/text/words.hpp"
#include "sweep/commands/point_tables.hpp"
#include "sweep/resolve/command_lines.hpp"
#include "sweep/resolve/keys.hpp"

namespace moecarlo {
namespace {

/// The same pools, if every step took as long as one end of its band.
Deployment at_band_end(Deployment deployment, double StepCost::*end) {
  for (Pool* pool : {&deployment.decode, &deployment.prefill}) {
    StepCost& cost = pool->point.cost;
    const double slower = cost.*end / cost.step_ms;
    pool->requests_per_s /= slower;
    cost.user_tokens_per_s /= slower;
    cost.step_ms = cost.*end;
  }
  return deployment;
}

double user_speed(const Deployment& one) { return one.decode.point.cost.user_tokens_per_s; }
double imbalance_percent(const Pool& pool) { return 100 * pool.point.times.lost_ms() / pool.point.cost.step_ms; }

std::string pool_text(const Pool& pool) {
  const bool is_decode = pool.point.spec.serving.phase == Phase::kDecode;
  return fmt::format(
      "{} x EP{} with {} on a GPU and {}", pool.gpus / pool.shape.ep, pool.shape.ep,
      is_decode ? counted(pool.batch(), "request") : counted(pool.point.spec.scenario.batch().tokens, "token"),
      counted(pool.shape.redundant_slots, "redundant slot"));
}

std::string limit_text(const Deployment& one) {
  const std::string_view limit = one.batch_limit();
  const std::string batch = limit == "speed"    ? "one more request on a GPU would miss the speed target"
                            : limit == "memory" ? "no more requests fit in a GPU's memory"
                                                : "the keys pin the decode batch";
  if (one.limit() == "prefill") {
    return fmt::format(
        "Limited by prefill, which feeds the decode pool {:.0f}% of what it could take, so users will "
        "be faster than stated. Beyond that, {}.",
        100 * one.use_of(one.decode), batch);
  }
  return fmt::format("{}{}. The decode pool is {:.0f}% used, and the prefill pool {:.0f}%.",
                     limit == "pinned" ? "Here " : fmt::format("Limited by {}: ", limit), batch,
                     100 * one.use_of(one.decode), 100 * one.use_of(one.prefill));
}

std::string runner_up_text(const Verdict& verdict) {
  if (!verdict.runner_up) return "No other width qualifies.";
  const Deployment& other = *verdict.runner_up;
  return fmt::format(
      "The runner-up gives {:.1f}% less: decode on {}, and prefill on {} x EP{}.",
      100 * (1 - other.output_tokens_per_s_per_gpu() / verdict.best.value().output_tokens_per_s_per_gpu()),
      pool_text(other.decode), other.prefill.gpus / other.prefill.shape.ep, other.prefill.shape.ep);
}

/// Empty if the GPUs that are left over would add nothing.
std::string fuller_text(const Deployment& one) {
  constexpr double kNotableGain = 0.01;
  const auto offer = [](const Pool& pool) { return Offer{pool.shape.ep, pool.requests_per_s / pool.gpus}; };
  const Pools full = fullest_pools(offer(one.decode), offer(one.prefill), one.question->gpus);
  const double gain = full.requests_per_s() / one.requests_per_s() - 1;
  if (gain < kNotableGain) return "";
  return fmt::format(
      "With {} GPUs for decode and {} for prefill, the same groups serve {:.0f}% more in all, and {:.1f}% less for "
      "each GPU.",
      full.decode_gpus, full.prefill_gpus, 100 * gain, 100 * (1 - (1 + gain) * one.gpus() / full.gpus()));
}

/// " (low to high)", if there is a band.
std::string range_text(double low, double high, int decimals) {
  return is_known(low + high) ? fmt::format(" ({:.{}f} to {:.{}f})", low, decimals, high, decimals) : "";
}

void list_with_range(const Deployment& best, const std::function<double(const Deployment&)>& figure,
                     const std::array<Field, 3>& value_low_high, Row& row) {
  const auto& [value, low, high] = value_low_high;
  const double if_fast = figure(at_band_end(best, &StepCost::step_ms_low));
  const double if_slow = figure(at_band_end(best, &StepCost::step_ms_high));
  row[value] = figure(best);
  row[low] = smaller(if_fast, if_slow);
  row[high] = larger(if_fast, if_slow);
}

void list_pool(const Deployment& best, const Pool& pool, std::string_view prefix, Row& row) {
  const auto own = [&](std::string_view name) -> double& { return row[prefixed(prefix, name)]; };
  own("ep") = pool.shape.ep;
  own("requests_per_gpu") = pool.batch();
  own("tokens_per_gpu") = pool.point.spec.scenario.batch().tokens;
  own("redundant_slots") = pool.shape.redundant_slots;
  own("gpus") = pool.gpus;
  own("use") = best.use_of(pool);
  own("step_ms") = pool.point.cost.step_ms;
  own("imbalance_percent") = imbalance_percent(pool);
  own("command") = intern(run_command_line(pool.point));
}

}  // namespace

PointRow deployment_row(const Verdict& verdict) {
  const Deployment& best = verdict.best.value();
  PointRow answer = given_point(best.question->keys);
  Row& row = answer.row = best.decode.point.keys.row;
  list_pool(best, best.decode, kDecodePrefix, row);
  list_pool(best, best.prefill, kPrefillPrefix, row);
  row["requests_per_s"] = best.requests_per_s();
  list_with_range(best, user_speed, {"user_tokens_per_s", "user_tokens_per_s_low", "user_tokens_per_s_high"}, row);
  list_with_range(best, &Deployment::ttft_ms, {"ttft_ms", "ttft_ms_low", "ttft_ms_high"}, row);
  list_with_range(
      best, &Deployment::output_tokens_per_s_per_gpu,
      {"output_tokens_per_s_per_gpu", "output_tokens_per_s_per_gpu_low", "output_tokens_per_s_per_gpu_high"}, row);
  list_with_range(best, &Deployment::usd_per_million_tokens,
                  {"usd_per_million_tokens", "usd_per_million_tokens_low", "usd_per_million_tokens_high"}, row);
  row.set_text("limited_by", best.limit());
  row.set_text("limit", limit_text(best));
  row.set_text("with_more_gpus", fuller_text(best));
  row.set_text("runner_up", runner_up_text(verdict));
  if (verdict.runner_up)
    row["runner_up_output_tokens_per_s_per_gpu"] = verdict.runner_up->output_tokens_per_s_per_gpu();
  row.set_text("place_command", place_command_line(best.decode.point));
  row.set_text("label", best.question->label);
  return answer;
}

Table deployment_table(std::vector<PointRow> answers) {
  Table table = point_table(std::move(answers), fields_with(Trait::kOfAnswer));
  table.show({"decode_ep", "decode_requests_per_gpu", "decode_gpus", "prefill_ep", "prefill_gpus",
              "user_tokens_per_s", "ttft_ms", "output_tokens_per_s_per_gpu", "usd_per_million_tokens",
              "limited_by"});
  return table;
}

std::string deployment_text(const Verdict& verdict) {
  const Deployment& best = verdict.best.value();
  const Deployment fast = at_band_end(best, &StepCost::step_ms_low);
  const Deployment slow = at_band_end(best, &StepCost::step_ms_high);
  const Question& question = *best.question;
  std::string text =
      fmt::format("{}{}{:.0f} output tokens/s per GPU{} on {} of {} GPUs", question.label,
                  question.label.empty() ? "" : ": ", best.output_tokens_per_s_per_gpu(),
                  range_text(slow.output_tokens_per_s_per_gpu(), fast.output_tokens_per_s_per_gpu(), 0),
                  best.gpus(), question.gpus);
  if (const double usd = best.usd_per_million_tokens(); is_known(usd)) {
    const int decimals = usd < 1 ? 3 : 2;
    text += fmt::format(", ${:.{}f} a million{}", usd, decimals,
                        range_text(fast.usd_per_million_tokens(), slow.usd_per_million_tokens(), decimals));
  }
  text += fmt::format("\n  Decode on {}: {:.1f} tokens/s per user{}.\n", pool_text(best.decode), user_speed(best),
                      range_text(user_speed(slow), user_speed(fast), 1));
  text += fmt::format("  Prefill on {}: the first token in {:.0f} ms{}.\n", pool_text(best.prefill), best.ttft_ms(),
                      range_text(fast.ttft_ms(), slow.ttft_ms(), 0));
  text += fmt::format("  Imbalance takes {:.1f}% of a decode step and {:.1f}% of a prefill step.\n  {}\n  {}\n",
                      imbalance_percent(best.decode), imbalance_percent(best.prefill), limit_text(best),
                      runner_up_text(verdict));
  if (const std::string fuller = fuller_text(best); !fuller.empty()) text += fmt::format("  {}\n", fuller);
  if (const std::string place = place_command_line(best.decode.point); !place.empty()) {
    text += fmt::format("  To write the decode pool's placement{}:\n    {}\n",
                        question.assumes_routing ? ", add your --traffic to" : "", printable(place));
  }
  return text;
}

}  // namespace moecarlo
