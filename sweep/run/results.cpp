#include "sweep/run/results.hpp"

#include "analysis/planning/ranking.hpp"

namespace moecarlo {
namespace {

Fabric fabric_of(const Row& row) { return {row["domain_gpus"], row["link_gb_per_s"], row["nic_gbit_per_s"]}; }

double weight_gb(const Stage& stage, const Expert& expert) {
  return stage.layers() * stage.cluster.slots_per_gpu() * expert.weight_bytes / 1e9;
}

void fill_memory(Row& row, const Scenario& scenario, const Expert& expert) {
  row["expert_weight_gb"] = weight_gb(scenario.stages.front(), expert);
  row["drafter_weight_gb"] = scenario.stages.size() > 1 ? weight_gb(scenario.stages.back(), expert) : 0;
  const Memory memory{row["hbm_gb"] - row["reserved_gb"] - row["expert_weight_gb"] - row["drafter_weight_gb"],
                      row["context"] > 0 ? row["context"] * row["kv_bytes_per_token"] / 1e9 : 0};
  row["kv_gb"] = memory.kv_gb_per_request * row["requests_per_gpu"];
  if (std::isnan(memory.free_gb)) return;
  row.set_flag("fits", memory.fits(row["requests_per_gpu"]));
  row["max_requests_per_gpu"] = memory.max_requests();
}

}  // namespace

Expert expert_of(const Row& row) {
  const double bits =
      row.has("weight_format") ? find_named(kWeightFormats, row.text("weight_format")).bits : kUnknown;
  return Expert::of(row["hidden"], row["expert_width"], bits, row["visit_bytes"]);
}

Roof roof_of(const Row& row) { return {row["peak_tflops"], row["hbm_tb_per_s"]}; }

LayerPrice layer_price_of(const Row& row) {
  return LayerPrice::of(expert_of(row), roof_of(row),
                        {row["compute_efficiency"], row["memory_efficiency"], row["layer_latency_us"]},
                        row.flag("overlap"));
}

bool has_exchange(const Row& row) {
  return row.text("exchange") == "auto" ? fabric_of(row).crosses_domain(row.whole("ep"))
                                        : row.text("exchange") != "none";
}

std::vector<ExchangePrice> exchange_prices_of(const Row& row, const Scenario& scenario) {
  std::vector<ExchangePrice> prices(scenario.stages.size());
  for (size_t i = 0; i < prices.size() && has_exchange(row); ++i) {
    prices[i] = ExchangePrice::of(scenario.stages[i].router, row.whole("ep"), row["visit_bytes"], fabric_of(row),
                                  row.text("exchange") == "overlapped");
  }
  return prices;
}

void fill_closed_forms(Row& row, const Scenario& scenario) {
  const Cluster& cluster = scenario.stages.front().cluster;
  const Expert expert = expert_of(row);
  row["slots"] = cluster.slots;
  row["slots_per_gpu"] = cluster.slots_per_gpu();
  row["tokens_per_slot"] = row["tokens_per_gpu"] * row["top_k"] / row["slots_per_gpu"];
  row["intensity"] = expert.intensity(row["tokens_per_slot"]);
  row["weight_only_intensity"] = expert.weight_only_intensity(row["tokens_per_slot"]);
  row["roof_tflops"] = std::min(row["intensity"] * row["hbm_tb_per_s"], row["peak_tflops"]);
  row["ridge"] = roof_of(row).ridge();
  row["ridge_tokens"] = expert.tokens_at(row["ridge"]);
  row["ridge_requests_per_gpu"] =
      row["ridge_tokens"] * row["slots_per_gpu"] / row["top_k"] / row["tokens_per_request"];
  fill_memory(row, scenario, expert);
}

void fill_mean_load(Row& row, const Scenario& scenario) {
  const LayerPrice price = layer_price_of(row);
  const auto exchanges = exchange_prices_of(row, scenario);
  row["expert_ms"] = row["exchange_ms"] = 0;
  for (size_t i = 0; i < scenario.stages.size(); ++i) {
    const Stage& stage = scenario.stages[i];
    for (const Batch& batch : stage.batches) {
      const GpuLoad load = even_load(int64_t{batch.tokens} * stage.router.top_k, stage.cluster.slots_per_gpu(),
                                     scenario.row_padding);
      row["expert_ms"] += price.ms(load);
      row["exchange_ms"] += exchanges[i].ms(static_cast<double>(load.visits), price.ms(load));
    }
  }
  row["moe_ms"] = row["expert_ms"] + row["exchange_ms"];
  const Stage& main = scenario.stages.front();
  row["experts_touched"] = experts_touched(main.router, row["ep"] * row["tokens_per_gpu"]);
  row["estimated_max_over_mean"] =
      estimated_max_over_mean(main.cluster, main.router.top_k, row["tokens_per_gpu"],
                              variance_factor(main.batches.front(), row["request_correlation"]));
}

void fill_imbalance(Row& row, const Imbalance& imbalance) {
  constexpr int kStepsForTail = 1000;
  row["steps_sampled"] = static_cast<double>(imbalance.steps);
  row["max_over_mean"] = imbalance.max_over_mean;
  row["max_over_mean_se"] = imbalance.standard_error;
  row["max_over_mean_p50"] = imbalance.p50;
  row["max_over_mean_p99"] = imbalance.p99;
  row["planned_max_over_mean"] = imbalance.planned_max_over_mean;
  row["balancedness"] = 1 / imbalance.max_over_mean;
  row["sglang_balancedness"] = imbalance.sglang_balancedness;
  row.set_flag("thin_tail", imbalance.steps < kStepsForTail);
}

void fill_times(Row& row, const Times& times) {
  row["expert_ms"] = times.expert_ms;
  row["expert_ms_se"] = times.standard_error;
  row["expert_ms_p99"] = times.p99;
  row["imbalance_ms"] = times.imbalance_ms;
  row["imbalance_ms_se"] = times.imbalance_error;
  row["mean_gpu_ms"] = times.expert_ms - times.imbalance_ms;
  row["exchange_ms"] = times.exchange_ms;
  row.set_flag("upper_bound", row.has("expert_ms") && !row.has("imbalance_ms"));

  const bool rebalances = row["interval"] > 0 &&
                          find_named(placement_policies(), row.text("placement")).follows_load &&
                          !find_named(routing_models(), row.text("routing")).is_forced();
  const double weight_bytes = expert_of(row).weight_bytes;
  row["moved_slots"] = rebalances ? times.moved_slots : 0;
  row["moved_gb"] = row["moved_slots"] * weight_bytes / 1e9;
  // A run that ends before its first rebalance has seen no moves, and charges the stall alone.
  const double moving_ms = times.max_moved_slots > 0 ? times.max_moved_slots * weight_bytes *
                                                           fabric_of(row).fetch_ms_per_byte(row.whole("ep"))
                                                     : 0;
  row["rebalance_ms_per_step"] = rebalances ? (row["rebalance_ms"] + moving_ms) / row["interval"] : 0;
  row["moe_ms"] = row["expert_ms"] + row["exchange_ms"] + row["rebalance_ms_per_step"];
}

double tokens_gained(const Row& row) {
  const double mean_size = row["tokens_per_gpu"] / row["requests_per_gpu"];
  if (row.text("phase") == "prefill") return mean_size;
  // Where tokens_per_gpu is no whole number of requests, they are credited with the tokens that were priced.
  const bool whole = std::round(row["requests_per_gpu"] * row["tokens_per_request"]) == row["tokens_per_gpu"];
  return accepted_tokens(whole ? row["tokens_per_request"] : mean_size, row["draft_acceptance"]);
}

void fill_step(Row& row, double rest_ms) {
  const double step_ms = rest_ms + row["moe_ms"];
  row["step_ms"] = step_ms > 0 ? step_ms : kUnknown;
  row["user_tokens_per_s"] = tokens_gained(row) * 1e3 / row["step_ms"];
  row["gpu_tokens_per_s"] = row["user_tokens_per_s"] * row["requests_per_gpu"];
}

}  // namespace moecarlo
