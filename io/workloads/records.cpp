#include "io/workloads/records.hpp"

#include "io/config/keys/choices.hpp"
#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

/// SGLang writes an unlimited rate as Python does, which is not JSON.
std::string with_quoted_infinity(std::string text) {
  constexpr std::string_view kBare = ": Infinity";
  for (size_t at = text.find(kBare); at != std::string::npos; at = text.find(kBare, at))
    text.replace(at, kBare.size(), ": \"inf\"");
  return text;
}

}  // namespace

void for_each_record(std::string_view saved, const std::function<void(const Json&)>& visit) {
  const std::string text = with_quoted_infinity(std::string(saved));
  const auto visit_object = [&](const Json& record) {
    if (!record.is_object())
      refuse("it is {}; it must be an object with a request's fields", shorten(dump(record)));
    visit(record);
  };
  const std::string_view start = trim(text);
  if (start.starts_with('{') && Json::accept(start.substr(0, start.find('\n')))) {
    int64_t number = 0;
    for (const std::string_view line : split(text, '\n')) {
      ++number;
      if (!trim(line).empty()) located(fmt::format("line {}", number), [&] { visit_object(parse_json(line)); });
    }
    return;
  }
  const Json document = parse_json(text);
  if (!document.is_array()) return visit_object(document);
  for (size_t number = 0; number < document.size(); ++number)
    located(fmt::format("record {}", number + 1), [&] { visit_object(document[number]); });
}

double number_in(const Json& object, std::string_view name) {
  const Json& value = member(object, name);
  if (value.is_null()) return kUnknown;
  if (value.is_number()) return value.get<double>();
  const auto number = value.is_string() ? parse_number(value.get<std::string>()) : std::nullopt;
  if (!number) refuse("{} is {}; it must be a number", name, shorten(dump(value)));
  return *number;
}

AiperfRecord AiperfRecord::of(const Json& record) {
  const Json& metrics = member(record, "metrics");
  const auto value = [&](std::string_view name) { return number_in(member(metrics, name), "value"); };
  const auto ms = [&](std::string_view name) {
    if (!is_known(value(name))) return kUnknown;
    const Json& unit = member(member(metrics, name), "unit");
    const std::string word = unit == "sec" ? "s" : unit.is_string() ? unit.get<std::string>() : "";
    if (!is_one_of(word, names_of(kTimeUnits)))
      refuse("the unit of {} is {}; it must be s, ms, us or ns", name, shorten(dump(unit)));
    return value(name) * find_named(kTimeUnits, word).value;
  };
  return {number_in(member(record, "metadata"), "request_start_ns"),
          value("input_sequence_length"),
          value("output_sequence_length"),
          ms("time_to_first_token"),
          ms("request_latency"),
          !member(record, "error").is_null()};
}

}  // namespace moecarlo
