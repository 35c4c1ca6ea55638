#pragma once

#include "sweep/resolve/serve_point.hpp"
#include "sweep/run/execute.hpp"

namespace moecarlo {

/// Makes the servers that points describe, and samples each curve of expert time once for all that share it. Call
/// it from one thread; it samples on the current oneTBB arena.
class ServerMaker {
 public:
  /// Keeps a reference to `inputs`.
  ServerMaker(Inputs& inputs, std::stop_token cancel) : inputs_(&inputs), cancel_(std::move(cancel)) {}

  Server make(const ServePoint& point);
  /// With the experts at their mean load, which needs no sampling.
  static Server make_at_mean_load(const ServePoint& point);

 private:
  struct Sampled {
    std::shared_ptr<const std::vector<ExpertCurve>> curves;
    double max_moved_slots = 0;
  };
  const Sampled& sampled(const Point& point);

  Inputs* inputs_;
  std::stop_token cancel_;
  std::map<std::string, Sampled> sampled_;
};

}  // namespace moecarlo
