#pragma once

#include <array>
#include <functional>
#include <string_view>
#include <vector>

// What a result file of serve or size keeps of each point.
namespace moecarlo {

struct ServedArray {
  std::string_view name;
  std::array<std::string_view, 2> axes;
  std::string_view units;
  std::string_view long_name;
  bool is_integer;
};

// clang-format off
inline constexpr auto kServedArrays = std::to_array<ServedArray>({
  {"arrival_ms", {"request"}, "ms", "when the request was sent", false},
  {"first_token_ms", {"request"}, "ms", "when its first token came", false},
  {"end_ms", {"request"}, "ms", "when its last token came", false},
  {"input_tokens", {"request"}, "1", "tokens in its prompt", true},
  {"output_tokens", {"request"}, "1", "tokens that it generated", true},
  {"cached_tokens", {"request"}, "1", "tokens of its prompt that a prefix cache spared", true},
  {"request_rank", {"request"}, "1", "the attention rank that decoded it, counted over the pool; -1 if none did", true},
  {"request_prefill_rank", {"request"}, "1", "its rank in the prefill pool; -1 with one pool", true},
  {"time_ms", {"moment"}, "ms", "time since the first request", false},
  {"queued", {"moment"}, "1", "requests that wait for a place in a batch", true},
  {"rank_requests", {"moment", "rank"}, "1", "requests in the rank's batch", true},
  {"rank_cache_share", {"moment", "rank"}, "1", "share of the rank's KV cache that is in use", false},
});
// clang-format on

/// Gives the arrays one at a time, so that they are never all copied at once.
struct ServedSource {
  size_t requests = 0;
  size_t moments = 0;
  size_t ranks = 0;
  std::function<std::vector<double>(std::string_view name)> array;

  [[nodiscard]] size_t size_of(std::string_view axis) const {
    return axis == "request" ? requests : axis == "moment" ? moments : ranks;
  }
};

}  // namespace moecarlo
