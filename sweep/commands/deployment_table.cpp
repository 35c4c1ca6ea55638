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

/// The question's keys, with what they were resolved to.
PointRow keys_of(const Deployment& one) {
  PointRow keys = given_point(one.question->keys);
  keys.row = one.decode.point.keys.row;
  keys.row["prefill_ep"] = one.prefill.shape.ep;
  keys.row["prefill_tokens_per_gpu"] = one.prefill.point.spec.scenario.batch().tokens;
  keys.row["prefill_redundant_slots"] = one.prefill.shape.redundant_slots;
  return keys;
}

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

void add_banded(Table& table, std::span<const Verdict> verdicts, const std::string& name,
                const std::function<double(const Deployment&)>& figure) {
  const auto ends = [&](size_t row) {
    return std::pair(figure(at_band_end(verdicts[row].best.value(), &StepCost::step_ms_low)),
                     figure(at_band_end(verdicts[row].best.value(), &StepCost::step_ms_high)));
  };
  table.add(name, Type::kReal, [&](size_t row) { return figure(verdicts[row].best.value()); });
  table.add(name + "_low", Type::kReal, [&](size_t row) { return std::apply(smaller, ends(row)); });
  table.add(name + "_high", Type::kReal, [&](size_t row) { return std::apply(larger, ends(row)); });
}

}  // namespace

Table deployment_table(std::span<const Verdict> verdicts) {
  const auto best = [&](size_t row) -> const Deployment& { return verdicts[row].best.value(); };
  std::vector<PointRow> keys;
  for (size_t row = 0; row < verdicts.size(); ++row) keys.push_back(keys_of(best(row)));
  Table table = point_table(std::move(keys), {});
  table.add("decode_ep", Type::kInteger, [&](size_t row) { return best(row).decode.shape.ep; });
  table.add("decode_requests_per_gpu", Type::kInteger, [&](size_t row) { return best(row).decode.batch(); });
  table.add("decode_redundant_slots", Type::kInteger,
            [&](size_t row) { return best(row).decode.shape.redundant_slots; });
  for (const auto& [name, member] :
       {std::pair("decode", &Deployment::decode), std::pair("prefill", &Deployment::prefill)}) {
    const auto pool = [&, member = member](size_t row) -> const Pool& { return best(row).*member; };
    const std::string prefix = std::string(name) + "_";
    table.add(prefix + "gpus", Type::kInteger, [&](size_t row) { return pool(row).gpus; });
    table.add(prefix + "use", Type::kReal, [&](size_t row) { return best(row).use_of(pool(row)); });
    table.add(prefix + "step_ms", Type::kReal, [&](size_t row) { return pool(row).point.cost.step_ms; });
    table.add(prefix + "imbalance_percent", Type::kReal, [&](size_t row) { return imbalance_percent(pool(row)); });
    table.add_text(prefix + "command", [&](size_t row) { return run_command_line(pool(row).point); });
  }
  table.add("requests_per_s", Type::kReal, [&](size_t row) { return best(row).requests_per_s(); });
  add_banded(table, verdicts, "user_tokens_per_s", user_speed);
  add_banded(table, verdicts, "ttft_ms", &Deployment::ttft_ms);
  add_banded(table, verdicts, "output_tokens_per_s_per_gpu", &Deployment::output_tokens_per_s_per_gpu);
  add_banded(table, verdicts, "usd_per_million_tokens", &Deployment::usd_per_million_tokens);
  table.add_text("limited_by", [&](size_t row) { return std::string(best(row).limit()); });
  table.add_text("limit", [&](size_t row) { return limit_text(best(row)); });
  table.add_text("with_more_gpus", [&](size_t row) { return fuller_text(best(row)); });
  table.add_text("runner_up", [&](size_t row) { return runner_up_text(verdicts[row]); });
  table.add("runner_up_output_tokens_per_s_per_gpu", Type::kReal, [&](size_t row) {
    const auto& other = verdicts[row].runner_up;
    return other ? other->output_tokens_per_s_per_gpu() : kUnknown;
  });
  table.add_text("place_command", [&](size_t row) { return place_command_line(best(row).decode.point); });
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
