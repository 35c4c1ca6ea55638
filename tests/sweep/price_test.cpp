#include <doctest/doctest.h>

#include "tests/support/points.hpp"

namespace moecarlo::test {
namespace {

StepCost cost_at_mean_load(const Spec& spec) { return price_step(spec, times_at_mean_load(spec)); }

}  // namespace

TEST_CASE("a step is its experts, its stalls and the rest") {
  const StepCost cost = cost_at_mean_load(
      resolved("model=deepseek-v3 ep=32 tokens_per_gpu=8 interval=100 rebalance_ms=1000 rest_ms=10").spec);
  const double expert_ms = 58 * (8 * 3 * 7168 * 2048.0 + 64 * 3 * 7168) / 8e9;
  CHECK(cost.rebalance_ms == 10);
  CHECK(cost.step_ms == doctest::Approx(expert_ms + 10 + 10));
  CHECK(cost.gpu_tokens_per_s == doctest::Approx(8000 / cost.step_ms));
}

TEST_CASE("a rate that is needed and unknown leaves the step unknown") {
  for (const auto rate : {&Fabric::domain_gpus, &Fabric::link_gb_per_s, &Fabric::nic_gbit_per_s}) {
    for (const char* mode : {"auto", "serial", "overlapped"}) {
      Spec spec =
          resolved(
              fmt::format("model=deepseek-v3 hardware=h100 ep=64 tokens_per_gpu=128 rest_ms=10 exchange={}", mode))
              .spec;
      CHECK(is_known(cost_at_mean_load(spec).step_ms));
      (spec.hardware.fabric.*rate).reset();
      CHECK_FALSE(is_known(cost_at_mean_load(spec).step_ms));
      spec.serving.step.exchange.mode = ExchangeMode::kNone;
      CHECK(is_known(cost_at_mean_load(spec).step_ms));
    }
  }
  CHECK_FALSE(is_known(rebalance_ms_per_step({}, 1e9, {std::nullopt, 900, 400}, 8, 10)));
}

TEST_CASE("a cache of unknown size is not taken to fit") {
  Spec spec = resolved("model=deepseek-v3 ep=32 tokens_per_gpu=8 context=1000").spec;
  CHECK(spec.memory().fits() == true);
  spec.model.kv_bytes_per_token.reset();
  CHECK_FALSE(spec.memory().fits().has_value());
  spec.hardware.hbm_gb = 1;
  CHECK(spec.memory().fits() == false);
}

TEST_CASE("every command gives one price to the same point") {
  const Request request = request_of(
      "model=kimi-k2 layers=2 hardware=h200 ep=16 requests_per_gpu=32 routing=balanced steps=2 rest_ms=4");
  const double step_ms = answer_of(roofline_command, request).table.value(0, "step_ms");
  for (const auto command : {run_command, plan_command, explain_command})
    CHECK(answer_of(command, request).table.value(0, "step_ms") == doctest::Approx(step_ms));
}

TEST_CASE("a step is never shorter than its experts, and has no rank without a time") {
  const Scratch scratch;
  const Request request = request_of(
      "model=deepseek-v3 hardware=h100 memory_efficiency=0.5 ep=16,256 requests_per_gpu=8,64 exchange=none steps=2 "
      "baseline=" +
      scratch.file("measured.csv", "ep,requests_per_gpu,step_ms\n16,8,21.5\n16,64,30.2\n"));
  const Answer priced = answer_of(roofline_command, request);
  for (size_t row = 0; row < 4; ++row)
    CHECK_FALSE(priced.table.value(row, "step_ms") < priced.table.value(row, "moe_ms"));
  const Answer ranked = answer_of(plan_command, request);
  CHECK(ranked.table.rows() == 2);  // those of 64 requests
  CHECK(has_note(ranked, "baseline_contradicted"));
}

TEST_CASE("a line says that it does not follow context") {
  const std::string keys = "model=deepseek-v3 ep=32 requests_per_gpu=16 rest_ms=8";
  CHECK(has_note(answer_of(roofline_command, request_of(keys + " context=1000")), "line_ignores_context"));
  CHECK_FALSE(has_note(answer_of(roofline_command, request_of(keys)), "line_ignores_context"));
}

}  // namespace moecarlo::test
