#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "sim/stream.hpp"

namespace moecarlo {

/// Where a routing model's visits come from.
enum class Source : uint8_t {
  kEven,       ///< no randomness
  kSlots,      ///< tokens pick slots, all equally likely
  kSynthetic,  ///< a popularity drawn by the model's `draw`
  kMeasured,   ///< the traffic's popularity
  kReplay,     ///< the traffic's own tokens or steps
};

struct RoutingModel {
  std::string_view name;
  Source source;
  /// Draws the experts' relative loads. Without it they are equal, or the traffic's.
  std::vector<double> (*draw)(int experts, double skew, Stream& stream) = nullptr;

  [[nodiscard]] bool needs_traffic() const { return source == Source::kMeasured || source == Source::kReplay; }
  [[nodiscard]] bool is_uniform() const { return source == Source::kSynthetic && draw == nullptr; }
  /// Forced balance: the experts' identities, and so placement and dispatch, play no part.
  [[nodiscard]] bool is_forced() const { return source == Source::kEven || source == Source::kSlots; }
};

std::span<const RoutingModel> routing_models();

/// min(1, c x), with c such that the sum is `top_k`. At least `top_k` loads must be positive.
std::vector<double> capped_popularity(std::span<const double> loads, int top_k);

}  // namespace moecarlo
