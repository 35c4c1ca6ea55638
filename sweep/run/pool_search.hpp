#pragma once

#include "analysis/planning/bound.hpp"
#include "analysis/planning/pools.hpp"
#include "sweep/resolve/question.hpp"
#include "sweep/run/execute.hpp"

namespace moecarlo {

/// What each shape of one pool can serve, at the largest batch that fits and meets the target.
///
/// An offer starts as a closed form that no sampled run can beat. `refine` replaces it by a first look at a few
/// steps, with a margin in its favour, and then by the run itself. So offers only fall, and a caller that refines
/// the best until it is exact has the optimum, and has sampled only what could have won.
class PoolSearch {
 public:
  /// Keeps references to `pool` and `inputs`.
  PoolSearch(const PoolQuestion& pool, Inputs& inputs, Execution how);

  [[nodiscard]] const std::vector<Offer>& offers() const { return offers_; }
  /// Returns false if the offer was exact already.
  bool refine(size_t index);
  /// The sampled point behind an exact offer that qualifies.
  [[nodiscard]] const Point& point(size_t index) const { return states_[index].point.value(); }

  /// The least width that qualifies, if any does.
  std::optional<int> narrowest();
  /// The point with the shortest step, whatever the target. Some shape must fit.
  Point fastest();

 private:
  enum class Depth : uint8_t { kClosedForm, kFirstLook, kExact };
  /// What the closed forms say of one batch.
  struct Floor {
    double step_ms = 0;
    double longest_step_ms = 0;
    double requests_per_step = 0;
  };
  struct State {
    Depth depth = Depth::kClosedForm;
    int batch = 0;
    std::map<int, Floor> floors;  ///< by batch
    std::optional<Point> point;
  };

  const Floor& floor(size_t index, int batch);
  /// The largest batch that meets the target if steps take `ratio` times their floor.
  int largest_batch(size_t index, double ratio);
  void set_offer(size_t index, int batch, double step_ms);
  Point sample(size_t index, int batch, Depth depth);
  void price(Point& point);

  const PoolQuestion* pool_;
  Inputs* inputs_;
  Execution how_;
  LeastTimes least_times_;
  std::vector<Offer> offers_;
  std::vector<State> states_;
  std::map<std::string, MoeTimes> measurements_;  ///< of a baseline, by samples_id
};

}  // namespace moecarlo
