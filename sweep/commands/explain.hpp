#pragma once

#include "sweep/run/execute.hpp"

namespace moecarlo {

struct Cause {
  std::string_view name;
  std::string_view meaning;
  std::string_view remedy;
  std::string_view key = {};  ///< with `value`, a further remedy for a point that does not have it yet
  std::string_view value = {};
};

inline constexpr std::array<Cause, 5> kCauses{{
    {"sampling", "the randomness of routing itself", "a larger requests_per_gpu shrinks it", "dispatch", "optimal"},
    {"correlation", "tokens of one request picking alike",
     "it grows with tokens_per_request and request_correlation, and a larger requests_per_gpu shrinks it"},
    {"placement_error", "skew that the placement leaves", "more redundant_slots act on it", "placement", "refined"},
    {"staleness", "planning on noisy, old or other traffic",
     "a shorter interval, a longer window or a fresher plan_traffic acts on it"},
    {"dispatch_error", "an uneven split among an expert's copies", "another dispatch rule acts on it"},
}};

/// What each cause adds. The ratios sum to max_over_mean - 1, and the times to expert_ms less `balanced_ms`.
struct Explanation {
  std::array<double, kCauses.size()> ratio{};
  std::array<double, kCauses.size()> ratio_se{};  ///< as if the stages were independent, which overstates it
  std::array<double, kCauses.size()> ms{};
  double balanced_ms = 0;

  /// Which cause matters most and which key acts on it, in one sentence.
  [[nodiscard]] std::string verdict(const Row& row) const;
};

/// Samples the points, which get their results, and each of them again with one cause added at a time.
std::vector<Explanation> explain(std::vector<Point>& points, Inputs& inputs, const Execution& how);

}  // namespace moecarlo
