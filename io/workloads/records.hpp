#pragma once

#include <functional>

#include "io/formats/text/json.hpp"

// What the readers of workloads and of benchmark results share.
namespace moecarlo {

inline bool is_json(std::string_view text) {
  const size_t start = text.find_first_not_of(" \t\n");
  return start != std::string_view::npos && (text[start] == '{' || text[start] == '[');
}

/// Visits each object of a list, each line of JSON Lines, or the one object of a file. Errors name the record.
void for_each_record(std::string_view saved, const std::function<void(const Json&)>& visit);

/// A number, which may be written as text; unknown if it is absent or null.
double number_in(const Json& object, std::string_view name);

/// One request of AIPerf's profile_export.jsonl.
struct AiperfRecord {
  double start_ns;
  double input_tokens;
  double output_tokens;
  double ttft_ms;
  double latency_ms;
  bool failed;

  static bool is_one(const Json& record) { return member(record, "metadata").contains("request_start_ns"); }
  static AiperfRecord of(const Json& record);
};

}  // namespace moecarlo
