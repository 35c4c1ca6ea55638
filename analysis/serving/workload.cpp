#include "analysis/serving/workload.hpp"

#include <algorithm>
#include <boost/random/gamma_distribution.hpp>
#include <boost/random/lognormal_distribution.hpp>
#include <boost/random/uniform_real_distribution.hpp>

#include "analysis/cost/hardware.hpp"

namespace moecarlo {
namespace {

int32_t draw_length(double mean, const Lengths& lengths, Stream& stream) {
  constexpr double kLongest = 1e9;
  double factor = 1;
  if (lengths.spread > 0)
    factor = boost::random::uniform_real_distribution<>(1 - lengths.spread, 1 + lengths.spread)(stream);
  if (lengths.sigma > 0)
    factor = boost::random::lognormal_distribution<>(-lengths.sigma * lengths.sigma / 2, lengths.sigma)(stream);
  return static_cast<int32_t>(std::clamp(std::round(mean * factor), 1.0, kLongest));
}

}  // namespace

double Workload::mean_of(int32_t UserRequest::*tokens) const {
  double sum = 0;
  for (const UserRequest& request : requests) sum += request.*tokens;
  return sum / static_cast<double>(requests.size());
}

double Workload::rate() const {
  const double span_ms = requests.back().arrival_ms - requests.front().arrival_ms;
  return span_ms > 0 ? kMsPerSecond * static_cast<double>(requests.size() - 1) / span_ms : kUnknown;
}

Workload draw_requests(const Lengths& lengths, int64_t count, StreamKey key) {
  Stream stream(key);
  Workload workload{std::vector<UserRequest>(count)};
  for (UserRequest& request : workload.requests) {
    request.input_tokens = draw_length(lengths.input_tokens, lengths, stream);
    request.output_tokens = draw_length(lengths.output_tokens, lengths, stream);
  }
  return workload;
}

Workload repeated(const Workload& workload, int64_t count, int block_tokens) {
  const size_t size = workload.requests.size();
  const double rate = workload.rate();
  const double round_ms = is_known(rate) ? kMsPerSecond * static_cast<double>(size) / rate : 0;
  Workload result{{}, {block_tokens, {}, {}}};
  result.requests.reserve(count);
  for (size_t next = 0; std::ssize(result.requests) < count; ++next) {
    const size_t round = next / size;
    UserRequest& request = result.requests.emplace_back(workload.requests[next % size]);
    request.arrival_ms += static_cast<double>(round) * round_ms;
    if (block_tokens == 0) continue;
    for (const uint64_t hash : workload.blocks.of(next % size)) result.blocks.hashes.push_back(hash ^ mix(round));
    result.blocks.ends.push_back(result.blocks.hashes.size());
  }
  return result;
}

Workload slice_of(const Workload& workload, size_t first, size_t end) {
  Workload slice;
  for (size_t request = first; request < end; ++request) {
    slice.requests.emplace_back(workload.requests[request]).arrival_ms -= workload.requests[first].arrival_ms;
    if (workload.blocks.ends.empty()) continue;
    std::ranges::copy(workload.blocks.of(request), std::back_inserter(slice.blocks.hashes));
    slice.blocks.ends.push_back(slice.blocks.hashes.size());
  }
  return slice;
}

void draw_arrivals(Workload& workload, double per_second, double burstiness, StreamKey key) {
  Stream stream(key);
  boost::random::gamma_distribution<> gap_ms(burstiness, kMsPerSecond / (per_second * burstiness));
  double now = 0;
  for (UserRequest& request : workload.requests) {
    request.arrival_ms = now;
    now += gap_ms(stream);
  }
}

void scale_arrivals(Workload& workload, double factor) {
  for (UserRequest& request : workload.requests) request.arrival_ms *= factor;
}

}  // namespace moecarlo
