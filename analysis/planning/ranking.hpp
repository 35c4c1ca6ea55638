#pragma once

#include <span>
#include <vector>

// From layer times to a deployment: memory, the whole step, and the choice among points.
namespace moecarlo {

/// One GPU's memory, in units of 1e9 bytes.
struct Memory {
  double free_gb = 0;            ///< after all expert weights and the reserve
  double kv_gb_per_request = 0;  ///< 0 or unknown if the KV cache is left out

  [[nodiscard]] bool fits(double requests) const;
  /// Unknown if the KV cache is left out and the weights fit.
  [[nodiscard]] double max_requests() const;
};

/// A value at so many requests per GPU.
struct Knot {
  double requests = 0;
  double value = 0;
};

/// The one or two of the ascending `requests` that `interpolate` needs, as a first index and a count.
std::pair<size_t, size_t> bracket(std::span<const double> requests, double at);
/// The line through two knots, or one knot's value. Below the lower knot it stays level, and beyond the upper one
/// it never falls.
double interpolate(std::span<const Knot> knots, double at);

/// Tokens that a request gains in one decode step.
inline double accepted_tokens(double tokens_per_request, double draft_acceptance) {
  return 1 + (tokens_per_request - 1) * draft_acceptance;
}

/// A point to choose from. More is better in both.
struct Candidate {
  double speed = 0;
  double throughput = 0;
  int gpus = 1;
};

struct Ranked {
  size_t index = 0;
  bool pareto = false;  ///< no other is at least as good in both and better in one
};

/// Highest throughput first; ties go to the narrower group.
std::vector<Ranked> rank(std::span<const Candidate> candidates);

}  // namespace moecarlo
