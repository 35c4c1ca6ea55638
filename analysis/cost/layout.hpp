#pragma once

#include <array>

#include "sim/named.hpp"

namespace moecarlo {

/// How one copy of a model is spread over a group of GPUs.
struct Layout {
  int ep = 1;            ///< the parts that the experts are dealt to
  int expert_tp = 1;     ///< the GPUs that share each expert
  int attention_tp = 1;  ///< the GPUs that share one attention rank's heads, and hold the same requests

  /// Those that are paid for.
  [[nodiscard]] int gpus() const { return ep * expert_tp; }
  /// Each has its own batch.
  [[nodiscard]] int ranks() const { return gpus() / attention_tp; }
  bool operator==(const Layout&) const = default;
};

/// The layouts that have names, on so many GPUs.
inline constexpr std::array<Named<Layout (*)(int)>, 4> kLayoutKinds{{
    {"tp",
     [](int gpus) {
       return Layout{1, gpus, gpus};
     }},
    {"tep",
     [](int gpus) {
       return Layout{gpus, 1, gpus};
     }},
    {"dep",
     [](int gpus) {
       return Layout{gpus, 1, 1};
     }},
    {"dtp",
     [](int gpus) {
       return Layout{1, gpus, 1};
     }},
}};

/// Whether the engines have recipes for a group of so many GPUs: 1, 2, 4, or a multiple of 8.
constexpr bool is_usual_width(int gpus) {
  constexpr int kNode = 8;
  return kNode % gpus == 0 || gpus % kNode == 0;
}

}  // namespace moecarlo
