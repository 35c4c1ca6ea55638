#include "sweep/run/pool_search.hpp"

#include "sweep/resolve/baselines.hpp"
#include "sweep/resolve/spec.hpp"
#include "sweep/run/costs.hpp"

namespace moecarlo {
namespace {

/// The share by which the whole run's step may be shorter than that of a first look.
double margin_of(const Point& look) {
  constexpr double kStandardErrors = 4;
  constexpr double kLeast = 0.0005;
  constexpr double kWithoutError = 0.02;
  // The exchange has no standard error of its own, and varies with the same maxima.
  const double error = look.times.expert_ms_se / look.times.expert_ms * look.cost.moe_ms / look.cost.step_ms;
  return is_known(error) ? kLeast + kStandardErrors * error : kWithoutError;
}

Scenario first_scenario(const PoolQuestion& pool, Inputs& inputs) {
  const Shape& shape = pool.shapes.front();
  return loaded_scenario(pool.point(shape, shape.least_batch, inputs), inputs);
}

}  // namespace

PoolSearch::PoolSearch(const PoolQuestion& pool, Inputs& inputs, Execution how)
    : pool_(&pool),
      inputs_(&inputs),
      how_(std::move(how)),
      least_times_(first_scenario(pool, inputs)),
      offers_(pool.shapes.size()),
      states_(pool.shapes.size()) {
  for (size_t index = 0; index < offers_.size(); ++index) {
    const int batch = largest_batch(index, 1);
    const bool qualifies = batch >= pool.shapes[index].least_batch;
    set_offer(index, batch, qualifies ? floor(index, batch).step_ms : kUnknown);
  }
}

void PoolSearch::price(Point& point) {
  SweepPoints sweep = with_measurements({point}, *inputs_);
  for (Point& measurement : sweep.measurements) {
    if (!measurements_.contains(measurement.keys.samples_id)) {
      SweepPoints alone{{}, {measurement}};
      execute(alone, *inputs_, how_);
      measurements_[measurement.keys.samples_id] = alone.measurements.front().times;
    }
    measurement.times = measurements_[measurement.keys.samples_id];
  }
  price_points(sweep, inputs_->notes());
  point.cost = sweep.points.front().cost;
}

const PoolSearch::Floor& PoolSearch::floor(size_t index, int batch) {
  // Drift and a run's own luck move the sampled mean a little, either way.
  constexpr double kSlack = 0.998;
  auto& floors = states_[index].floors;
  if (!floors.contains(batch)) {
    Point point = pool_->point(pool_->shapes[index], batch, *inputs_);
    point.times = least_times_.of(point.spec);
    price(point);
    floors[batch] = {kSlack * point.cost.step_ms, pool_->longest_step_ms(point.spec),
                     pool_->requests_per_step(point.spec)};
  }
  return floors[batch];
}

int PoolSearch::largest_batch(size_t index, double ratio) {
  const Shape& shape = pool_->shapes[index];
  const auto meets = [&](int batch) {
    return ratio * floor(index, batch).step_ms <= floor(index, batch).longest_step_ms;
  };
  if (!shape.fits()) return 0;
  return meets(shape.most_batch) ? shape.most_batch : largest_that(shape.least_batch, shape.most_batch - 1, meets);
}

void PoolSearch::set_offer(size_t index, int batch, double step_ms) {
  states_[index].batch = batch;
  offers_[index] = {pool_->shapes[index].ep,
                    is_known(step_ms) ? floor(index, batch).requests_per_step * kMsPerSecond / step_ms : 0};
  if (!is_known(step_ms)) states_[index].depth = Depth::kExact;
}

Point PoolSearch::sample(size_t index, int batch, Depth depth) {
  const auto steps = depth == Depth::kFirstLook ? std::optional(kBlockSteps) : std::nullopt;
  SweepPoints sweep{{pool_->point(pool_->shapes[index], batch, *inputs_, steps)}, {}};
  execute(sweep, *inputs_, how_);
  price(sweep.points.front());
  return sweep.points.front();
}

bool PoolSearch::refine(size_t index) {
  State& state = states_[index];
  if (state.depth == Depth::kExact) return false;
  state.depth = state.depth == Depth::kClosedForm ? Depth::kFirstLook : Depth::kExact;
  // Each sample scales the closed forms, which then say where to look next, until two neighbours bracket the
  // target.
  int meets = pool_->shapes[index].least_batch - 1;
  int fails = state.batch + 1;
  double step_ms = kUnknown;
  for (int batch = state.batch; meets + 1 < fails;) {
    Point point = sample(index, batch, state.depth);
    const double found_ms = point.cost.step_ms * (state.depth == Depth::kExact ? 1 : 1 - margin_of(point));
    if (found_ms <= floor(index, batch).longest_step_ms) {
      meets = batch;
      step_ms = found_ms;
      state.point = std::move(point);
    } else {
      fails = batch;
    }
    batch = std::max(meets + 1, std::min(fails - 1, largest_batch(index, found_ms / floor(index, batch).step_ms)));
  }
  set_offer(index, meets, step_ms);
  return true;
}

std::optional<int> PoolSearch::narrowest() {
  for (size_t index = 0; index < offers_.size(); ++index) {
    while (refine(index)) continue;
    if (offers_[index].requests_per_s_per_gpu > 0) return offers_[index].ep;
  }
  return std::nullopt;
}

Point PoolSearch::fastest() {
  std::pair<double, size_t> best(INFINITY, offers_.size());
  for (size_t index = offers_.size(); index-- > 0;) {
    const Shape& shape = pool_->shapes[index];
    if (!shape.fits() || floor(index, shape.least_batch).step_ms >= best.first) continue;
    const double step_ms = sample(index, shape.least_batch, Depth::kFirstLook).cost.step_ms;
    if (!(step_ms >= best.first)) best = {step_ms, index};
  }
  return sample(best.second, pool_->shapes[best.second].least_batch, Depth::kExact);
}

}  // namespace moecarlo
