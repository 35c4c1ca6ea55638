#include "sim/engine/step_source.hpp"

#include <oneapi/tbb/parallel_for.h>

#include <numeric>

#include "sim/named.hpp"
#include "sim/simd/kernels.hpp"

namespace moecarlo {

StepSource::StepSource(const Scenario& scenario)
    : scenario_(&scenario),
      unplanned_(scenario),
      traffic_(scenario.main().layers()),
      planned_(traffic_.size()),
      imposed_(traffic_.size()) {
  unplanned_.stages.front().placement = &find_named(placement_policies(), "linear");
}

void StepSource::for_each_layer(const Poll& poll, const std::function<void(int)>& body) const {
  tbb::parallel_for(0, scenario_->main().layers(), [&](int layer) {
    poll();
    // Isolated, so that a thread that waits within one layer does not start another in its scratch rows.
    tbb::this_task_arena::isolate([&] { body(layer); });
  });
}

void StepSource::fill(int64_t start, int width, std::span<int32_t> out, const Poll& poll, const Draw& draw) const {
  const size_t per_step = static_cast<size_t>(scenario_->main().layers()) * width;
  const auto count = static_cast<int64_t>(out.size() / per_step);
  for (int64_t first = 0; first < count; first += kLanes) {
    std::vector<int64_t> steps(std::min<int64_t>(kLanes, count - first));
    for (int64_t lane = 0; lane < std::ssize(steps); ++lane)
      steps[lane] = (start + first + lane) * scenario_->stride;
    for_each_layer(poll, [&](int layer) {
      thread_local std::vector<Counts> rows;
      draw(layer, steps, rows);
      Counts peak;
      transpose_rows(std::span(rows).first(width), static_cast<int>(steps.size()),
                     &out[first * per_step + static_cast<size_t>(layer) * width], per_step, peak);
    });
  }
}

LayerTraffic& StepSource::traffic(int layer) {
  if (!traffic_[layer]) traffic_[layer] = std::make_unique<LayerTraffic>(*scenario_, 0, layer, Detail::kCounts);
  return *traffic_[layer];
}

Layer& StepSource::planned_layer(int layer, int64_t scored_step) {
  auto& own = planned_[layer];
  while (!own || !own->plan_until(scored_step))
    own = std::make_unique<Layer>(*scenario_, 0, layer, 0, std::span<const int32_t>());
  return *own;
}

void StepSource::sum_slots(int layer, std::span<const int64_t> steps, std::vector<Counts>& rows) {
  const auto plan_of = [&](size_t lane) {
    return plan_number(*scenario_, scenario_->main(), steps[lane] / scenario_->stride);
  };
  clear_rows(rows, scenario_->main().router.experts);
  thread_local std::vector<Counts> visits;
  for (size_t first = 0, end = 0; first < steps.size(); first = end) {
    while (end < steps.size() && plan_of(end) == plan_of(first)) ++end;
    Layer& own = planned_layer(layer, steps[first] / scenario_->stride);
    own.draw_slots(steps.subspan(first, end - first), visits);
    for (size_t slot = 0; slot < visits.size(); ++slot) {
      for (size_t lane = first; lane < end; ++lane) rows[own.placement()[slot]][lane] += visits[slot][lane - first];
    }
  }
}

void StepSource::counts(int64_t start, std::span<int32_t> counts, const Poll& poll) {
  const Stage& main = scenario_->main();
  // A run of these draws slots' visits directly, so its counts are their sums under its own plans.
  const bool through_slots = main.routing->is_forced() || scenario_->detail(main) != Detail::kCounts;
  fill(start, main.router.experts, counts, poll,
       [&](int layer, std::span<const int64_t> steps, std::vector<Counts>& rows) {
         if (through_slots) return sum_slots(layer, steps, rows);
         traffic(layer).draw_counts(traffic(layer).key(), steps, rows);
       });
}

void StepSource::slot_visits(std::span<const int32_t> placement, int64_t start, std::span<int32_t> visits,
                             const Poll& poll) {
  const int slots = scenario_->main().cluster.slots;
  for_each_layer(poll, [&](int layer) {
    if (!imposed_[layer])
      imposed_[layer] = std::make_unique<Layer>(unplanned_, 0, layer, 0, std::span<const int32_t>());
    const auto own = placement.subspan(static_cast<size_t>(layer) * slots, slots);
    imposed_[layer]->impose({own.begin(), own.end()});
  });
  fill(start, slots, visits, poll, [&](int layer, std::span<const int64_t> steps, std::vector<Counts>& rows) {
    imposed_[layer]->draw_slots(steps, rows);
  });
}

void StepSource::place(std::span<const double> loads, std::span<int32_t> placement, const Poll& poll) {
  const Stage& main = scenario_->main();
  const size_t experts = main.router.experts;
  const size_t steps = loads.size() / experts / main.layers();
  const auto planned_on_loads = [&](int layer) {
    Planner::View view{std::vector<double>(experts),
                       std::vector<float>(main.placement->needs_steps ? experts * steps : 0)};
    for (size_t step = 0; step < steps; ++step) {
      const auto own = loads.subspan((step * main.layers() + layer) * experts, experts);
      for (size_t expert = 0; expert < experts; ++expert) {
        view.loads[expert] += own[expert];
        if (!view.step_loads.empty()) view.step_loads[expert * steps + step] = static_cast<float>(own[expert]);
      }
    }
    return Planner(*scenario_, 0, layer, traffic(layer)).place(view);
  };
  for_each_layer(poll, [&](int layer) {
    std::ranges::copy(loads.empty() ? planned_layer(layer, 0).placement() : planned_on_loads(layer),
                      placement.subspan(static_cast<size_t>(layer) * main.cluster.slots).begin());
  });
}

void tally_visits(const Scenario& scenario, std::span<const int32_t> visits, StageSamples& samples) {
  const Cluster& cluster = scenario.main().cluster;
  const size_t size = cluster.slots_per_gpu();
  const bool padded = scenario.row_padding > 1;
  samples = {};
  for (size_t cell = 0; cell < visits.size() / cluster.slots; ++cell) {
    for (int gpu = 0; gpu < cluster.gpus; ++gpu) {
      GpuLoad load;
      for (const int32_t count : visits.subspan(cell * cluster.slots + gpu * size, size)) {
        load.visits += count;
        load.active_slots += count > 0 ? 1 : 0;
        load.rows += round_up(count, scenario.row_padding);
      }
      samples.gpu_visits.push_back(static_cast<int32_t>(load.visits));
      samples.gpu_active_slots.push_back(static_cast<int32_t>(load.active_slots));
      if (padded) samples.gpu_rows.push_back(static_cast<int32_t>(load.rows));
    }
    const auto latest = [&](const std::vector<int32_t>& by_gpu) { return std::span(by_gpu).last(cluster.gpus); };
    const auto own = latest(samples.gpu_visits);
    samples.total_visits.push_back(std::accumulate(own.begin(), own.end(), 0));
    samples.max_visits.push_back(std::ranges::max(own));
    samples.max_active_slots.push_back(std::ranges::max(latest(samples.gpu_active_slots)));
    if (padded) samples.max_rows.push_back(std::ranges::max(latest(samples.gpu_rows)));
  }
}

}  // namespace moecarlo
