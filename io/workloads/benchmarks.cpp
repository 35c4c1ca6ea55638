#include "io/workloads/benchmarks.hpp"

#include <numeric>

#include "analysis/serving/service.hpp"
#include "io/formats/text/csv.hpp"
#include "io/formats/text/words.hpp"
#include "io/workloads/records.hpp"

namespace moecarlo {
namespace {

constexpr std::array<std::string_view, 6> kRunColumns{
    "tpot_ms_p50",        "tpot_ms_mean", "ttft_ms_p50", "ttft_ms_mean", "output_tokens_per_s_per_gpu",
    "output_tokens_per_s"};

void set_key(Row& keys, Field key, double value) {
  if (is_known(value)) keys[key] = checked_number(key, key->type == Type::kInteger ? std::round(value) : value);
}

/// Uniform lengths with the same deviation as these have such a spread.
double spread_of(std::span<const double> lengths) {
  const auto count = static_cast<double>(lengths.size());
  const double mean = std::accumulate(lengths.begin(), lengths.end(), 0.0) / count;
  double squares = 0;
  for (const double length : lengths) squares += (length - mean) * (length - mean);
  return std::min(1.0, std::sqrt(3 * squares / count) / mean);
}

/// What both engines' benchmarks save of one run.
Measurement read_summary(const Json& run) {
  Measurement one;
  const int completed = whole_number(member(run, "completed"), "completed", 1, kMaxRequests);
  for (const char* name : {"total_input_tokens", "total_output_tokens"}) {
    if (!(number_in(run, name) > 0))
      refuse("{} is {}; it must be a number above 0", name, shorten(dump(member(run, name))));
  }
  set_key(one.keys, "requests", completed);
  set_key(one.keys, "input_tokens", number_in(run, "total_input_tokens") / completed);
  set_key(one.keys, "output_tokens", number_in(run, "total_output_tokens") / completed);
  set_key(one.keys, "concurrency", number_in(run, "max_concurrency"));
  const double rate = member(run, "request_rate") == "inf" ? INFINITY : number_in(run, "request_rate");
  if (std::isfinite(rate)) set_key(one.keys, "request_rate", rate);
  if (std::isfinite(rate)) set_key(one.keys, "burstiness", number_in(run, "burstiness"));
  // With no limit and no rate, all are sent at once.
  if (std::isinf(rate)) one.keys.fill("concurrency", completed);
  // SGLang draws lengths from this share of a length up to all of it.
  const double ratio = run.contains("random_input_len") ? number_in(run, "random_range_ratio") : kUnknown;
  set_key(one.keys, "length_spread", (1 - ratio) / (1 + ratio));
  if (const Json& outputs = member(run, "output_lens");
      outputs.is_array() && !outputs.empty() &&
      std::ranges::all_of(outputs, [](const Json& value) { return value.is_number(); }))
    set_key(one.keys, "length_spread", spread_of(outputs.get<std::vector<double>>()));
  one.values = {number_in(run, "median_tpot_ms"),
                number_in(run, "mean_tpot_ms"),
                number_in(run, "median_ttft_ms"),
                number_in(run, "mean_ttft_ms"),
                kUnknown,
                number_in(run, "output_throughput")};
  return one;
}

/// AIPerf keeps no setting of its load, so the most requests that were in flight stand for its concurrency.
Measurement summarise(std::span<const AiperfRecord> requests) {
  constexpr double kNsPerMs = 1e6;
  std::vector<std::pair<double, int>> changes;
  std::vector<double> ttfts;
  std::vector<double> tpots;
  std::vector<double> outputs;
  double input = 0;
  for (const AiperfRecord& one : requests) {
    const double start_ms = (one.start_ns - requests.front().start_ns) / kNsPerMs;
    changes.insert(changes.end(), {{start_ms, 1}, {start_ms + one.latency_ms, -1}});
    ttfts.push_back(one.ttft_ms);
    if (one.output_tokens > 1) tpots.push_back((one.latency_ms - one.ttft_ms) / (one.output_tokens - 1));
    outputs.push_back(one.output_tokens);
    input += one.input_tokens;
  }
  std::ranges::sort(changes);
  int in_flight = 0;
  int most = 0;
  for (const auto& [time, change] : changes) most = std::max(most, in_flight += change);
  const auto count = static_cast<double>(requests.size());
  const double output = std::accumulate(outputs.begin(), outputs.end(), 0.0);
  Measurement run;
  set_key(run.keys, "requests", count);
  set_key(run.keys, "input_tokens", input / count);
  set_key(run.keys, "output_tokens", output / count);
  set_key(run.keys, "length_spread", spread_of(outputs));
  set_key(run.keys, "concurrency", most);
  run.values = {percentile_of(tpots, 50),
                kUnknown,
                percentile_of(ttfts, 50),
                kUnknown,
                kUnknown,
                kMsPerSecond * output / (changes.back().first - changes.front().first)};
  return run;
}

}  // namespace

bool holds_runs(std::string_view text) {
  return is_json(text) || std::ranges::any_of(CsvReader(text).header(), [](const std::string& name) {
           return is_one_of(plain_name(name), kRunColumns);
         });
}

std::vector<Measurement> read_runs(std::string_view text, std::vector<std::string>& ignored) {
  if (!is_json(text)) return read_measurements(text, kRunColumns, ignored, false);
  std::vector<Measurement> runs;
  std::vector<AiperfRecord> requests;
  for_each_record(text, [&](const Json& record) {
    if (!AiperfRecord::is_one(record)) {
      if (!record.contains("completed"))
        refuse("it is no result of vllm bench serve or sglang.bench_serving, nor AIPerf's profile_export.jsonl");
      runs.push_back(read_summary(record));
    } else if (const AiperfRecord one = AiperfRecord::of(record); !one.failed) {
      if (!is_known(one.start_ns + one.input_tokens + one.output_tokens + one.ttft_ms + one.latency_ms))
        refuse(
            "it lacks a sequence length, time_to_first_token or request_latency; AIPerf needs --streaming for "
            "those");
      requests.push_back(one);
    }
  });
  if (!requests.empty()) runs.push_back(summarise(requests));
  if (runs.empty()) refuse("it has no request that succeeded");
  for (size_t number = 0; Measurement & run : runs) {
    run.place = fmt::format("run {}", ++number);
    std::ranges::replace_if(
        run.values, [](double value) { return !(value > 0 && std::isfinite(value)); }, kUnknown);
  }
  return runs;
}

}  // namespace moecarlo
