#include "io/traffic/in_memory.hpp"

#include "io/config/keys/row.hpp"
#include "io/formats/text/files.hpp"

namespace moecarlo {
namespace {

template <class T>
std::string digest_of_values(std::span<const T> values) {
  return digest({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

void check_trace(const Traffic& traffic) {
  const Trace& trace = traffic.trace;
  const auto& starts = trace.request_starts;
  if (!trace.ids || traffic.top_k == 0 || (trace.id_bytes != 1 && trace.id_bytes != 2))
    refuse("a trace needs top_k, and ids of 1 or 2 bytes");
  if (starts.empty() || starts.front() != 0 || starts.back() != trace.tokens || !std::ranges::is_sorted(starts))
    refuse("its requests' starts must rise from 0 to its {} tokens", trace.tokens);
  for (int64_t token = 0; token < trace.tokens; ++token) {
    for (int at = 0; at < traffic.layers * traffic.top_k; ++at) {
      const int expert = traffic.pick(token, at / traffic.top_k, at % traffic.top_k);
      if (expert >= traffic.experts)
        refuse("token {} picks expert {}; ids run from 0 to {}", token, expert, traffic.experts - 1);
    }
  }
}

}  // namespace

void check_traffic(const Traffic& traffic) {
  checked_number("layers", traffic.layers);
  checked_number("experts", traffic.experts);
  if (traffic.top_k != 0) checked_number("top_k", traffic.top_k);
  const size_t cells = static_cast<size_t>(traffic.layers) * traffic.experts;
  if (traffic.counts.size() != cells || traffic.series.size() % cells != 0) {
    refuse("it has {} counts and {} by step; {} layers of {} experts need {}, and a multiple of that",
           traffic.counts.size(), traffic.series.size(), traffic.layers, traffic.experts, cells);
  }
  for (const double count : traffic.counts) {
    if (!std::isfinite(count) || count < 0) refuse("a count is {}; counts must be finite and not negative", count);
  }
  for (const int32_t count : traffic.series) {
    if (count < 0) refuse("a step's count is {}; counts must not be negative", count);
  }
  if (traffic.trace.tokens > 0) check_trace(traffic);
}

std::string digest_of_traffic(const Traffic& traffic) {
  const Trace& trace = traffic.trace;
  const size_t id_bytes = trace.tokens * traffic.layers * traffic.top_k * trace.id_bytes;
  return digest(fmt::format("{} {} {} {} {} {} {}", traffic.layers, traffic.experts, traffic.top_k,
                            digest_of_values<double>(traffic.counts), digest_of_values<int32_t>(traffic.series),
                            digest_of_values<uint8_t>({trace.ids.get(), id_bytes}),
                            digest_of_values<int64_t>(trace.request_starts)));
}

LoadedTraffic traffic_from_memory(std::shared_ptr<const Traffic> traffic, const TrafficHints& hints) {
  if (traffic->top_k == 0 && hints.top_k > 0) {
    auto completed = std::make_shared<Traffic>(*traffic);
    completed->top_k = hints.top_k;
    traffic = std::move(completed);
  }
  const auto agree = [](std::string_view name, int own, int wanted) {
    if (wanted > 0 && own != wanted) refuse("it has {} = {}, but the keys give {}", name, own, wanted);
  };
  agree("layers", traffic->layers, hints.layers);
  agree("experts", traffic->experts, hints.experts);
  agree("top_k", traffic->top_k, hints.top_k);
  for (int layer = 0; layer < traffic->layers; ++layer) {
    const auto used = std::ranges::count_if(traffic->counts_of(layer), [](double count) { return count > 0; });
    if (const int needed = std::max(1, traffic->top_k); used < needed)
      refuse("layer {} has counts for {} experts, and each token picks {}", layer, used, needed);
  }
  const int64_t requests = traffic->trace.tokens > 0 ? std::ssize(traffic->trace.request_starts) - 1 : 0;
  return {std::move(traffic), hints.dense_layers.empty() ? "none" : hints.dense_layers, "memory", requests, {}};
}

}  // namespace moecarlo
