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

PoolSearch::PoolSearch(const PoolQuestion& pool, Inputs& inputs, Execution how, std::function<void()> on_trial)
    : pool_(&pool),
      inputs_(&inputs),
      how_(std::move(how)),
      on_trial_(std::move(on_trial)),
      least_times_(first_scenario(pool, inputs)),
      offers_(pool.shapes.size()),
      states_(pool.shapes.size()) {}

void PoolSearch::begin(SearchTerms terms) {
  // The closed forms of hundreds of shapes take seconds, so they count as progress, but for less than a sample
  // each.
  constexpr size_t kMostTrials = 20;
  const size_t shapes_per_trial = 1 + offers_.size() / kMostTrials;
  terms_ = terms;
  for (size_t index = 0; index < offers_.size(); ++index) {
    const Shape& shape = pool_->shapes[index];
    State& state = states_[index];
    state.batch = largest_batch(index, 1);
    state.depth = state.batch < shape.least_batch ? Depth::kExact : Depth::kClosedForm;
    double best = 0;
    for (int batch = std::max(shape.least_batch, state.batch - shape.jag); batch <= state.batch; ++batch)
      best = std::max(best, rate(index, batch, floor_ms(index, batch)));
    offers_[index] = {shape.ep, best};
    if (index % shapes_per_trial == 0) on_trial_();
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
  auto& floors = states_[index].floors;
  if (!floors.contains(batch)) {
    Point point = pool_->point(pool_->shapes[index], batch, *inputs_);
    point.times = least_times_.of(point.spec);
    price(point);
    floors[batch] = {point.cost, pool_->longest_step_ms(point.spec), pool_->requests_per_step(point.spec)};
  }
  return floors[batch];
}

double PoolSearch::floor_ms(size_t index, int batch) {
  // A run's own luck moves the sampled mean a little, either way.
  constexpr double kSlack = 0.998;
  return kSlack * (floor(index, batch).cost.*terms_.step_ms);
}

double PoolSearch::rate(size_t index, int batch, double step_ms) {
  return floor(index, batch).requests_per_step * kMsPerSecond / step_ms;
}

int PoolSearch::largest_batch(size_t index, double ratio) {
  const Shape& shape = pool_->shapes[index];
  const auto meets = [&](int batch) {
    return ratio * floor_ms(index, batch) <= floor(index, batch).longest_step_ms;
  };
  if (!shape.fits()) return 0;
  return meets(shape.most_batch) ? shape.most_batch : largest_that(shape.least_batch, shape.most_batch - 1, meets);
}

Point PoolSearch::sample(size_t index, int batch, Depth depth) {
  if (terms_.at_a_glance) depth = Depth::kFirstLook;
  auto& samples = states_[index].samples;
  if (!samples.contains({batch, depth})) {
    const auto steps = depth == Depth::kFirstLook ? std::optional(kBlockSteps) : std::nullopt;
    SweepPoints sweep{{pool_->point(pool_->shapes[index], batch, *inputs_, steps)}, {}};
    execute(sweep, *inputs_, how_);
    price(sweep.points.front());
    samples[{batch, depth}] = std::move(sweep.points.front());
    on_trial_();
  }
  Point point = samples[{batch, depth}];
  const double slower = point.cost.*terms_.step_ms / point.cost.step_ms;
  point.cost.step_ms *= slower;
  point.cost.user_tokens_per_s /= slower;
  return point;
}

double PoolSearch::credited_ms(const Point& point, Depth depth) const {
  return point.cost.step_ms * (depth == Depth::kExact || terms_.at_a_glance ? 1 : 1 - margin_of(point));
}

bool PoolSearch::refine(size_t index) {
  State& state = states_[index];
  const Shape& shape = pool_->shapes[index];
  if (state.depth == Depth::kExact) return false;
  state.depth = state.depth == Depth::kClosedForm && !terms_.at_a_glance ? Depth::kFirstLook : Depth::kExact;
  // Each sample scales the closed forms, which then say where to look next, until two neighbours bracket the
  // target.
  int meets = shape.least_batch - 1;
  for (int batch = state.batch, fails = batch + 1; meets + 1 < fails;) {
    const double found_ms = credited_ms(sample(index, batch, state.depth), state.depth);
    (found_ms <= floor(index, batch).longest_step_ms ? meets : fails) = batch;
    batch = std::max(meets + 1, std::min(fails - 1, largest_batch(index, found_ms / floor_ms(index, batch))));
  }
  state.batch = meets;
  double& best = offers_[index].requests_per_s_per_gpu = 0;
  for (int batch = meets; batch >= std::max(shape.least_batch, meets - shape.jag); --batch) {
    Point point = sample(index, batch, state.depth);
    const double found_ms = credited_ms(point, state.depth);
    if (found_ms > floor(index, batch).longest_step_ms || rate(index, batch, found_ms) <= best) continue;
    best = rate(index, batch, found_ms);
    state.point = std::move(point);
  }
  if (best == 0) state.depth = Depth::kExact;
  return true;
}

Point PoolSearch::smallest_serving(size_t index, double requests_per_s_per_gpu) {
  const int most = point(index).spec.scenario.batch().requests;
  const auto falls_short = [&](int batch) {
    return rate(index, batch, floor_ms(index, batch)) < requests_per_s_per_gpu ||
           rate(index, batch, sample(index, batch, Depth::kExact).cost.step_ms) < requests_per_s_per_gpu;
  };
  return sample(index, largest_that(pool_->shapes[index].least_batch, most - 1, falls_short) + 1, Depth::kExact);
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
    if (!shape.fits() || floor_ms(index, shape.least_batch) >= best.first) continue;
    const double step_ms = sample(index, shape.least_batch, Depth::kFirstLook).cost.step_ms;
    if (!(step_ms >= best.first)) best = {step_ms, index};
  }
  return sample(best.second, pool_->shapes[best.second].least_batch, Depth::kExact);
}

}  // namespace moecarlo
