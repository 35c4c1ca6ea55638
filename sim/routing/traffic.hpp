#pragma once

#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "sim/shape.hpp"

namespace moecarlo {

/// The experts that real tokens picked, as [token, layer, pick].
struct Trace {
  std::shared_ptr<const uint8_t> ids;
  int id_bytes = 1;  ///< 1 or 2
  int64_t tokens = 0;
  std::vector<int64_t> request_starts;  ///< each request's first token, and then `tokens`
};

/// Recorded routing, over MoE layers only.
struct Traffic {
  int layers = 0;
  int experts = 0;
  int top_k = 0;
  std::vector<double> counts;   ///< [layer, expert]
  std::vector<int32_t> series;  ///< [step, layer, expert], if steps were recorded
  Trace trace;

  [[nodiscard]] std::span<const double> counts_of(int layer) const {
    return std::span(counts).subspan(static_cast<size_t>(layer) * experts, experts);
  }
  [[nodiscard]] int64_t series_steps() const { return static_cast<int64_t>(series.size() / counts.size()); }
  [[nodiscard]] int pick(int64_t token, int layer, int index) const {
    const int64_t at = (token * layers + layer) * top_k + index;
    if (trace.id_bytes == 1) return trace.ids.get()[at];
    uint16_t id = 0;
    std::memcpy(&id, trace.ids.get() + 2 * at, sizeof id);
    return id;
  }
};

/// The runs of `length` consecutive tokens that lie within one request.
class Runs {
 public:
  Runs(const Trace& trace, int length);
  [[nodiscard]] int64_t count() const { return before_.back(); }
  /// The first token of a run.
  [[nodiscard]] int64_t start(int64_t run) const;

 private:
  const Trace* trace_;
  std::vector<int64_t> before_;
};

}  // namespace moecarlo
