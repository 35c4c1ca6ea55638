#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sim/stream.hpp"

// The requests that a server is sent.
namespace moecarlo {

struct UserRequest {
  double arrival_ms = 0;
  int32_t input_tokens = 1;
  int32_t output_tokens = 1;
};

/// The hashes of prompts' blocks. Two prompts share a prefix as far as their hashes are equal.
struct PromptBlocks {
  int block_tokens = 0;      ///< 0 if there are none
  std::vector<size_t> ends;  ///< by request
  std::vector<uint64_t> hashes;

  [[nodiscard]] std::span<const uint64_t> of(size_t request) const {
    const size_t first = request == 0 ? 0 : ends[request - 1];
    return std::span(hashes).subspan(first, ends[request] - first);
  }
};

struct Workload {
  std::vector<UserRequest> requests;  ///< in order of arrival
  PromptBlocks blocks = {};

  [[nodiscard]] double mean_of(int32_t UserRequest::*tokens) const;
  /// Requests a second, if their times are in milliseconds.
  [[nodiscard]] double rate() const;
};

/// Lengths about two means.
struct Lengths {
  double input_tokens = 1;
  double output_tokens = 1;
  double spread = 0;  ///< they are uniform within this share either way
  double sigma = 0;   ///< or log-normal
};

/// All arrive at time 0.
Workload draw_requests(const Lengths& lengths, int64_t count, StreamKey key);
/// The first `count` requests of a workload, which starts again, with other prompts, whenever it ends. Its
/// hashes are taken to be of blocks of so many tokens, or are left out for 0.
Workload repeated(const Workload& workload, int64_t count, int block_tokens);
/// The requests from `first` to before `end`, from time 0.
Workload slice_of(const Workload& workload, size_t first, size_t end);

/// Gaps have a gamma distribution whose shape is `burstiness`, as in vLLM's benchmark; 1 makes arrivals Poisson.
void draw_arrivals(Workload& workload, double per_second, double burstiness, StreamKey key);
void scale_arrivals(Workload& workload, double factor);

}  // namespace moecarlo
