#include "sweep/resolve/command_lines.hpp"

#include <locale>

#include "io/config/engines/placements.hpp"
#include "io/formats/text/words.hpp"
#include "sweep/resolve/keys.hpp"

namespace moecarlo {
namespace {

std::string command_line(std::string_view command, const Row& keys, bool with_question = false) {
  std::string line = fmt::format("moecarlo {}", command);
  for (const Field key : all_keys()) {
    if (!keys.has(key) || (key->has(Trait::kAsks) && !with_question)) continue;
    const std::string text = to_text(key->type, keys[key]);
    line += fmt::format(" {}{}{}", flag_of(key), text.starts_with('-') ? "=" : " ", shell_word(text));
  }
  return line;
}

}  // namespace

std::string run_command_line(const Point& point) { return command_line("run", given_keys(point.keys)); }

std::string serve_command_line(const ServePoint& point) {
  return command_line("serve", given_keys(point.keys), true);
}

std::string benchmark_command_lines(const ServePoint& point, double concurrency) {
  constexpr int kLightConcurrency = 4;
  constexpr int kRequestsOfClient = 10;
  const Lengths& lengths = point.load.lengths;
  const bool on_sglang = point.engine().name == "sglang";
  Row keys = given_keys(point.keys);
  for (const Field key :
       {Field("workload"), Field("workload_time_unit"), Field("block_tokens"), Field("prefix_cache"),
        Field("cached_input_share"), Field("input_tokens"), Field("output_tokens"), Field("length_spread"),
        Field("length_sigma"), Field("request_rate"), Field("burstiness"), Field("requests"), Field("max_ttft_ms"),
        Field("max_tpot_ms"), Field("min_user_speed"), Field("percentile"), Field("calibrated_on"),
        Field("range_low"), Field("range_high")})
    keys.clear(key);
  for (const Field key : fields_with(Trait::kFitted)) keys.clear(key);
  if (point.pools.size() == 1) concurrency /= keys["instances"];
  keys.clear("instances");
  std::string lines;
  for (const auto& [name, clients] : {std::pair<std::string_view, double>("light", kLightConcurrency),
                                      {"heavy", std::max(2.0 * kLightConcurrency, std::ceil(concurrency))}}) {
    lines += fmt::format(
        "{} --dataset-name random --random-input-len {:.0f} --random-output-len {:.0f} --max-concurrency {} "
        "--num-prompts {} {} {}.json\n",
        on_sglang ? "python3 -m sglang.bench_serving --backend sglang --random-range-ratio 1"
                  : "vllm bench serve --model MODEL --ignore-eos",
        lengths.input_tokens, lengths.output_tokens, clients, kRequestsOfClient * clients,
        on_sglang ? "--output-file" : "--save-result --result-filename", name);
  }
  return lines + command_line("calibrate light.json heavy.json", keys, true) + " -o calibrated.toml";
}

std::string place_command_line(const Point& point, std::string_view label, std::optional<double> batch) {
  Row keys = given_keys(point.keys);
  if (batch) keys["requests_per_gpu"] = std::ceil(*batch);
  keys.fill("engine", intern("trtllm"));  // whose serving factor and split are nearest to the defaults
  const std::string& engine = keys.text("engine");
  if (!is_one_of(engine, names_of(placement_formats())) || keys.has("placement_file") ||
      point.spec.layout.ep == 1 || point.spec.scenario.main().routing->is_forced())
    return "";
  keys.fill("placement", intern("fastest"));
  keys.clear("interval");
  if (!point.spec.scenario.main().routing->needs_traffic()) {
    // These would override the dump that the user is told to add.
    for (const Field key : {Field("routing"), Field("skew"), Field("popularity_seed")}) keys.clear(key);
  }
  std::string name = point.keys.row.text("phase") + "-placement";
  for (const char letter : label.empty() ? "" : fmt::format(" {}", label)) {
    const bool is_plain = std::isalnum(letter, std::locale::classic());
    if (is_plain || !name.ends_with('-')) name += is_plain ? letter : '-';
  }
  return fmt::format("{} -o {}.{}", command_line("place", keys), name, engine == "trtllm" ? "yaml" : "json");
}

std::string with_dump(const std::string& place_command, const Point& point) {
  if (place_command.empty() || point.spec.scenario.main().routing->needs_traffic()) return place_command;
  return place_command + " --traffic YOUR_DUMP";
}

}  // namespace moecarlo
