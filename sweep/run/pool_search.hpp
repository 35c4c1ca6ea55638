#pragma once

#include "analysis/planning/bound.hpp"
#include "analysis/planning/pools.hpp"
#include "sweep/resolve/question.hpp"
#include "sweep/run/execute.hpp"

namespace moecarlo {

/// How a search goes about it.
struct SearchTerms {
  double StepCost::*step_ms = &StepCost::step_ms;  ///< or one end of its range
  bool at_a_glance = false;                        ///< a first look counts as the run itself
};

/// What each shape of one pool can serve, at the largest batch that fits and meets the target.
///
/// An offer starts as a closed form that no sampled run can beat. `refine` replaces it by a first look at a few
/// steps, with a margin in its favour, and then by the run itself. So offers only fall, and a caller that refines
/// the best until it is exact has the optimum, and has sampled only what could have won.
class PoolSearch {
 public:
  /// Keeps references to `pool` and `inputs`. Calls `on_trial` after each sample and every few closed forms.
  PoolSearch(const PoolQuestion& pool, Inputs& inputs, Execution how, std::function<void()> on_trial);

  /// Starts again from the closed forms. What has been sampled is not sampled again.
  void begin(SearchTerms terms);

  [[nodiscard]] const std::vector<Offer>& offers() const { return offers_; }
  /// Returns false if the offer was exact already.
  bool refine(size_t index);
  /// The sampled point behind an exact offer that qualifies.
  [[nodiscard]] const Point& point(size_t index) const { return states_[index].point.value(); }

  /// With an exact offer that qualifies: the point with the smallest batch, and so the shortest step, at which a
  /// GPU still serves so many requests a second.
  Point smallest_serving(size_t index, double requests_per_s_per_gpu);

  /// The least width that qualifies, if any does.
  std::optional<int> narrowest();
  /// The point with the shortest step, whatever the target. Some shape must fit.
  Point fastest();

 private:
  enum class Depth : uint8_t { kClosedForm, kFirstLook, kExact };
  /// What the closed forms say of one batch.
  struct Floor {
    StepCost cost;
    double longest_step_ms = 0;
    double requests_per_step = 0;
  };
  struct State {
    Depth depth = Depth::kClosedForm;
    int batch = 0;
    std::optional<Point> point;
    std::map<int, Floor> floors;                     ///< by batch
    std::map<std::pair<int, Depth>, Point> samples;  ///< by batch
  };

  const Floor& floor(size_t index, int batch);
  double floor_ms(size_t index, int batch);
  double rate(size_t index, int batch, double step_ms);
  /// The largest batch that meets the target if steps take `ratio` times their floor.
  int largest_batch(size_t index, double ratio);
  /// The step that an offer at this depth rests on.
  [[nodiscard]] double credited_ms(const Point& point, Depth depth) const;
  Point sample(size_t index, int batch, Depth depth);
  void price(Point& point);

  const PoolQuestion* pool_;
  Inputs* inputs_;
  Execution how_;
  std::function<void()> on_trial_;
  SearchTerms terms_;
  LeastTimes least_times_;
  std::vector<Offer> offers_;
  std::vector<State> states_;
  std::map<std::string, MoeTimes> measurements_;  ///< of a baseline, by samples_id
};

}  // namespace moecarlo
