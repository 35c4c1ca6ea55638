#include "sweep/commands/deployment_table.hpp"

#include "io/formats/text/words.hpp"
#include "sweep/commands/point_tables.hpp"
#include "sweep/resolve/command_lines.hpp"
#include "sweep/resolve/keys.hpp"

namespace moecarlo {
namespace {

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

using Figure = double (Deployment::*)() const;

/// The least and the most of a figure, over the answer and those with faster and slower steps. If slower steps
/// leave no answer, `lost` stands for its figure.
std::pair<double, double> range_of(const Verdict& verdict, Figure figure, double lost) {
  if (!verdict.has_range()) return {kUnknown, kUnknown};
  const double own = (verdict.best.value().*figure)();
  const auto of = [&](const std::optional<Deployment>& other, double otherwise) {
    return other ? (*other.*figure)() : otherwise;
  };
  return std::minmax({own, of(verdict.if_faster, own), of(verdict.if_slower, is_known(lost) ? lost : own)});
}

/// " (low to high)", if there is a range.
std::string range_text(std::pair<double, double> range, int decimals) {
  const auto [low, high] = range;
  if (std::isinf(high)) return fmt::format(" ({:.{}f} or more)", low, decimals);
  return is_known(low + high) ? fmt::format(" ({:.{}f} to {:.{}f})", low, decimals, high, decimals) : "";
}

void list_with_range(const Verdict& verdict, Figure figure, double lost, const std::array<Field, 3>& value_low_high,
                     Row& row) {
  const auto& [value, low, high] = value_low_high;
  row[value] = (verdict.best.value().*figure)();
  std::tie(row[low], row[high]) = range_of(verdict, figure, lost);
  if (std::isinf(row[high])) row.clear(high);
}

std::string cost_text(const Verdict& verdict) {
  const Deployment& best = verdict.best.value();
  const double usd = best.usd_per_million_tokens();
  if (!is_known(usd)) return "";
  const int decimals = usd < 1 ? 3 : 2;
  std::string text =
      fmt::format(", ${:.{}f} a million{}", usd, decimals,
                  range_text(range_of(verdict, &Deployment::usd_per_million_tokens, INFINITY), decimals));
  if (best.gpus() < best.question->gpus)
    text += fmt::format(", or ${:.{}f} if all {} are paid for", best.usd_per_million_tokens_all_gpus(), decimals,
                        best.question->gpus);
  return text;
}

std::string balancer_text(const Verdict& verdict) {
  if (!is_known(verdict.output_without_balancer)) return "";
  if (verdict.output_without_balancer == 0) return "It assumes a balancer (EPLB); without one nothing qualifies.";
  return fmt::format("It assumes a balancer (EPLB); without one the best is {:.0f} output tokens/s per GPU.",
                     verdict.output_without_balancer);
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
  row["users"] = best.users();
  row["gpus_used"] = best.gpus();
  row["usd_per_million_tokens_all_gpus"] = best.usd_per_million_tokens_all_gpus();
  row["output_tokens_per_s_per_gpu_without_balancer"] = verdict.output_without_balancer;
  list_with_range(verdict, &Deployment::user_tokens_per_s, kUnknown,
                  {"user_tokens_per_s", "user_tokens_per_s_low", "user_tokens_per_s_high"}, row);
  list_with_range(verdict, &Deployment::ttft_ms, kUnknown, {"ttft_ms", "ttft_ms_low", "ttft_ms_high"}, row);
  list_with_range(
      verdict, &Deployment::output_tokens_per_s_per_gpu, 0,
      {"output_tokens_per_s_per_gpu", "output_tokens_per_s_per_gpu_low", "output_tokens_per_s_per_gpu_high"}, row);
  list_with_range(verdict, &Deployment::usd_per_million_tokens, INFINITY,
                  {"usd_per_million_tokens", "usd_per_million_tokens_low", "usd_per_million_tokens_high"}, row);
  row.set_text("limited_by", best.limit());
  row.set_text("limit", limit_text(best));
  row.set_text("with_more_gpus", fuller_text(best));
  row.set_text("runner_up", runner_up_text(verdict));
  if (verdict.runner_up)
    row["runner_up_output_tokens_per_s_per_gpu"] = verdict.runner_up->output_tokens_per_s_per_gpu();
  row.set_text("place_command", place_command_line(best.decode.point, best.question->label));
  row.set_text("label", best.question->label);
  return answer;
}

Table deployment_table(std::vector<PointRow> answers) {
  Table table = point_table(std::move(answers), fields_with(Trait::kOfAnswer));
  table.show({"decode_ep", "decode_requests_per_gpu", "decode_gpus", "prefill_ep", "prefill_gpus", "requests_per_s",
              "user_tokens_per_s", "ttft_ms", "output_tokens_per_s_per_gpu", "usd_per_million_tokens",
              "limited_by"});
  return table;
}

std::string deployment_text(const Verdict& verdict) {
  const Deployment& best = verdict.best.value();
  const Question& question = *best.question;
  std::string text = fmt::format("{}{}{:.0f} output tokens/s per GPU{} on {} of {} GPUs{}\n", question.label,
                                 question.label.empty() ? "" : ": ", best.output_tokens_per_s_per_gpu(),
                                 range_text(range_of(verdict, &Deployment::output_tokens_per_s_per_gpu, 0), 0),
                                 best.gpus(), question.gpus, cost_text(verdict));
  if (verdict.has_range() && !verdict.if_slower)
    text += "  At the slow end of the range of step times, nothing would meet the targets.\n";
  text += fmt::format("  It serves {} requests a second, to {:.0f} users at a time.\n",
                      three_figures(best.requests_per_s()), std::ceil(best.users()));
  text +=
      fmt::format("  Decode on {}: {:.1f} tokens/s per user.\n", pool_text(best.decode), best.user_tokens_per_s());
  text += fmt::format("  Prefill on {}: the first token in {:.0f} ms.\n", pool_text(best.prefill), best.ttft_ms());
  text += fmt::format("  Imbalance takes {:.1f}% of a decode step and {:.1f}% of a prefill step.\n  {}\n  {}\n",
                      imbalance_percent(best.decode), imbalance_percent(best.prefill), limit_text(best),
                      runner_up_text(verdict));
  for (const std::string& line : {fuller_text(best), balancer_text(verdict)}) {
    if (!line.empty()) text += fmt::format("  {}\n", line);
  }
  if (const std::string place = place_command_line(best.decode.point, best.question->label); !place.empty()) {
    text += fmt::format("  To write the decode pool's placement:\n    {}\n",
                        printable(with_dump(place, best.decode.point)));
  }
  return text;
}

}  // namespace moecarlo
