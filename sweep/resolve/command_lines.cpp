#include "sweep/resolve/command_lines.hpp"

#include "io/config/engines/placements.hpp"
#include "io/formats/text/words.hpp"
#include "sweep/resolve/keys.hpp"

namespace moecarlo {
namespace {

std::string command_line(std::string_view command, const Row& keys) {
  std::string line = fmt::format("moecarlo {}", command);
  for (const Field key : all_keys()) {
    if (!keys.has(key) || key->has(Trait::kAsks)) continue;
    const std::string text = to_text(key->type, keys[key]);
    line += fmt::format(" {}{}{}", flag_of(key), text.starts_with('-') ? "=" : " ", shell_word(text));
  }
  return line;
}

}  // namespace

std::string run_command_line(const Point& point) { return command_line("run", given_keys(point.keys)); }

std::string place_command_line(const Point& point) {
  Row keys = given_keys(point.keys);
  keys.fill("engine", intern("trtllm"));  // whose serving factor and split are nearest to the defaults
  const std::string& engine = keys.text("engine");
  if (!is_one_of(engine, names_of(placement_formats())) || keys.has("placement_file") ||
      point.spec.scenario.main().routing->is_forced())
    return "";
  keys.fill("placement", intern("fastest"));
  keys.clear("interval");
  if (!point.spec.scenario.main().routing->needs_traffic()) {
    // These would override the dump that the user is told to add.
    for (const Field key : {Field("routing"), Field("skew"), Field("popularity_seed")}) keys.clear(key);
  }
  return fmt::format("{} -o {}-placement.{}", command_line("place", keys), point.keys.row.text("phase"),
                     engine == "trtllm" ? "yaml" : "json");
}

}  // namespace moecarlo
