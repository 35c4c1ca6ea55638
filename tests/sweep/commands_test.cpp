#include <doctest/doctest.h>

#include "tests/support/points.hpp"

namespace moecarlo::test {
namespace {

constexpr std::string_view kSmall = "model=mixtral-8x7b layers=2 ep=4 tokens_per_gpu=16 routing=zipf steps=200";

}  // namespace

TEST_CASE("a caller's sink sees every sample, in order") {
  Request request = request_of(kSmall);
  request.threads = 2;
  int64_t steps = 0;
  double peaks = 0;
  request.watch.sink = [&](const Point& /*point*/, const Block& block) {
    CHECK(block.first_step == steps);
    steps += block.steps;
    for (const int32_t visits : block.stages.front().max_visits) peaks += visits;
  };
  const Answer answer = answer_of(run_command, request);
  CHECK(answer.table.value(0, "max_over_mean") == doctest::Approx(peaks / (200 * 2 * 16 * 2)));
}

TEST_CASE("a cancelled run publishes nothing, and the next one keeps its finished points") {
  for (const int64_t last_block : {0, 3}) {
    const Scratch scratch;
    Request request = request_of(fmt::format("{} seed=0,1", kSmall));
    request.output = scratch.path("r.h5");
    std::stop_source source;
    request.watch.cancel = source.get_token();
    request.watch.sink = [&](const Point& point, const Block& block) {
      if (point.spec.scenario.seed == 1 && block.first_step == last_block * kBlockSteps) source.request_stop();
    };
    CHECK_THROWS_AS(answer_of(run_command, request), Cancelled);
    CHECK_FALSE(std::filesystem::exists(request.output));
    request.watch = {};
    const Answer resumed = answer_of(run_command, request);
    CHECK(has_note(resumed, "reused"));
    request.output.clear();
    CHECK(resumed.table.value(1, "max_over_mean") ==
          answer_of(run_command, request).table.value(1, "max_over_mean"));
  }
}

TEST_CASE("traffic from memory gives what the same counts in a file do") {
  const Scratch scratch;
  const std::string keys = "top_k=2 ep=2 tokens_per_gpu=9 steps=50 traffic=";
  const auto from_memory = [&](std::vector<double> counts) {
    Notes notes;
    Inputs inputs(notes);
    inputs.provide_traffic("mine", {1, 4, 0, std::move(counts), {}, {}});
    return run_command(request_of(keys + "mine"), inputs).table.value(0, "max_over_mean");
  };
  const Answer from_file = answer_of(run_command, request_of(keys + scratch.file("t.csv", "500,400,200,100\n")));
  CHECK(from_memory({500, 400, 200, 100}) == from_file.table.value(0, "max_over_mean"));
  CHECK_THROWS_AS(from_memory({500, 400, 200}), InputError);
  CHECK_THROWS_AS(from_memory({500, 400, 200, -1}), InputError);
  CHECK_THROWS_AS(from_memory({500, 0, 0, 0}), InputError);
}

TEST_CASE("place writes what inspect reads and run scores") {
  const Scratch scratch;
  const std::string keys = fmt::format("{} redundant_slots=4 engine=trtllm", kSmall);
  Request request = request_of(keys);
  request.output = scratch.path("p.yaml");
  const Answer placed = answer_of(place_command, request);
  CHECK(placed.table.value(0, "max_over_mean") < placed.table.value(0, "linear_max_over_mean"));
  Request look;
  look.files = {request.output};
  CHECK(answer_of(inspect_command, look).table.value(1, "slots") == 12);
  const Answer scored = answer_of(run_command, request_of(keys + " placement_file=" + request.output));
  CHECK(scored.table.value(0, "max_over_mean") == placed.table.value(0, "max_over_mean"));
}

TEST_CASE("plan puts the highest throughput that is fast enough first") {
  const Request request =
      request_of(fmt::format("{} tokens_per_gpu=1,16,4096 rest_ms=5 min_user_speed=180", kSmall));
  const Answer answer = answer_of(plan_command, request);
  REQUIRE(answer.table.rows() == 2);
  CHECK(answer.table.value(0, "tokens_per_gpu") == 16);
}

TEST_CASE("calibrate predicts the rows that a flag holds out") {
  const Scratch scratch;
  Request request = request_of("model=deepseek-v4-pro ep=8");
  request.files = {
      scratch.file("t.csv", "ep,tokens_per_gpu,layer_ms\n8,16,0.35\n8,256,0.37\n8,4096,1.57\n16,16,0.2\n")};
  const Table table = answer_of(calibrate_command, request).table;
  CHECK(table.value(3, "fitted") == 0);
  CHECK(std::abs(table.value(2, "residual_percent")) < 1);
}

}  // namespace moecarlo::test
