#pragma once

#include <span>
#include <string>
#include <variant>

#include "analysis/unknown.hpp"

// The rest of the step: all that is not routed experts, their exchange or rebalancing.
namespace moecarlo {

struct UnknownRest {};

struct RestLine {
  double ms = 0;
  double ms_per_request = 0;

  [[nodiscard]] double at(double requests) const { return ms + ms_per_request * requests; }
};

/// The rest is that of a baseline's nearest measurements.
struct BaselineRest {};

/// The point is one of those measurements, so its rest is what its experts leave of the measured step.
struct MeasuredStep {
  std::string baseline;
  double step_ms = 0;
};

/// The rest is priced kernel by kernel.
struct KernelRest {};

using Rest = std::variant<UnknownRest, RestLine, BaselineRest, MeasuredStep, KernelRest>;

/// The rest at so many requests per GPU.
struct Knot {
  double requests = 0;
  double rest_ms = 0;
};

/// The one or two of the ascending `requests` that `interpolate` needs, as a first index and a count.
inline std::pair<size_t, size_t> bracket(std::span<const double> requests, double at) {
  const auto next = static_cast<size_t>(std::ranges::lower_bound(requests, at) - requests.begin());
  if (next == 0 || requests.size() == 1) return {0, 1};
  if (next < requests.size() && requests[next] == at) return {next, 1};
  return {std::min(next, requests.size() - 1) - 1, 2};
}

/// The line through two knots, or one knot's value. Below the lower knot it stays level, and beyond the upper one
/// it never falls.
inline double interpolate(std::span<const Knot> knots, double at) {
  if (knots.empty()) return kUnknown;
  const Knot& low = knots.front();
  const Knot& high = knots.back();
  if (knots.size() == 1) return low.rest_ms;
  const double ms =
      low.rest_ms + (high.rest_ms - low.rest_ms) * (at - low.requests) / (high.requests - low.requests);
  return at > high.requests ? larger(ms, high.rest_ms) : ms;
}

}  // namespace moecarlo
