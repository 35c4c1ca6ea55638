#include "sim/engine/engine.hpp"

#include <oneapi/tbb/parallel_for.h>

#include "sim/engine/layer.hpp"

namespace moecarlo {
namespace {

/// Runs every index, and rethrows the lowest one's exception, so that errors do not depend on the threads.
void for_each_index(size_t count, const std::function<void(size_t)>& body) {
  std::vector<std::exception_ptr> errors(count);
  tbb::task_group_context isolated(tbb::task_group_context::isolated);
  tbb::parallel_for(
      size_t{0}, count,
      [&](size_t i) {
        try {
          body(i);
        } catch (...) {
          errors[i] = std::current_exception();
        }
      },
      isolated);
  for (const auto& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

void size_arrays(const Scenario& scenario, const Stage& stage, const Block& block, StageSamples& samples) {
  const size_t layers = stage.layers();
  const size_t cells = block.steps * layers;
  const size_t padded = scenario.row_padding > 1 ? cells : 0;
  samples.total_visits.resize(cells);
  samples.max_visits.resize(cells);
  samples.max_active_slots.resize(cells);
  samples.max_rows.resize(padded);
  samples.gpu_visits.resize(cells * stage.cluster.gpus);
  samples.gpu_active_slots.resize(cells * stage.cluster.gpus);
  samples.gpu_rows.resize(padded * stage.cluster.gpus);
  samples.slot_visits.resize(scenario.record == Record::kSlots ? cells * stage.cluster.slots : 0);
  samples.popularity.resize(block.first_step == 0 ? layers * stage.router.experts : 0);

  samples.plan_start.clear();
  for (int64_t step = block.first_step; step < block.first_step + block.steps; ++step) {
    const int64_t number = plan_number(scenario, stage, step);
    if (step == 0 || number != plan_number(scenario, stage, step - 1)) {
      samples.plan_start.push_back(static_cast<double>(number * scenario.interval));
    }
  }
  const size_t planned = samples.plan_start.size() * layers;
  samples.placement.resize(planned * stage.cluster.slots);
  samples.planned_max_over_mean.resize(planned);
  samples.moved_slots.resize(planned);
  samples.max_moved_slots.resize(planned);
}

}  // namespace

Engine::Engine(const Scenario& scenario, const Checkpoint& from) : scenario_(&scenario), first_step_(from.steps) {
  for (int stage = 0; stage < std::ssize(scenario.stages); ++stage) {
    for (int layer = 0; layer < scenario.stages[stage].layers(); ++layer) places_.emplace_back(stage, layer);
  }
  layers_.resize(places_.size());
  for_each_index(places_.size(), [&](size_t i) {
    const auto [stage, layer] = places_[i];
    const size_t slots = scenario.stages[stage].cluster.slots;
    const auto last = from.steps > 0 ? std::span(from.placements[stage]).subspan(layer * slots, slots)
                                     : std::span<const int32_t>();
    layers_[i] = std::make_unique<Layer>(scenario, stage, layer, from.steps, last);
  });
}

Engine::~Engine() = default;

void Engine::fill(Block& block) {
  block.stages.resize(scenario_->stages.size());
  for (size_t stage = 0; stage < block.stages.size(); ++stage) {
    size_arrays(*scenario_, scenario_->stages[stage], block, block.stages[stage]);
  }
  for_each_index(layers_.size(), [&](size_t i) { layers_[i]->sample(block, block.stages[places_[i].first]); });
}

void Engine::run(const BlockSink& sink) {
  const Cluster& cluster = scenario_->stages.front().cluster;
  const size_t per_step = 3 * cluster.gpus + (scenario_->record == Record::kSlots ? cluster.slots : 0);
  const size_t per_layer = kBlockSteps * per_step + scenario_->plans_in_block(scenario_->main()) * cluster.slots;
  const bool in_order = std::ranges::any_of(scenario_->stages, [&](const Stage& stage) {
    return scenario_->drifts(stage) || scenario_->rebalances(stage);
  });
  stream_blocks(
      first_step_, scenario_->steps, sizeof(int32_t) * layers_.size() * per_layer, in_order,
      [&](Block& block) { fill(block); }, sink);
}

std::vector<Placement> Engine::first_placements() const {
  std::vector<Placement> placements(layers_.size());
  for (size_t layer = 0; layer < placements.size(); ++layer) placements[layer] = layers_[layer]->placement();
  return placements;
}

void check_popularity(const Scenario& scenario) {
  const Stage& main = scenario.stages.front();
  if (!main.router.limits_groups()) return;
  for_each_index(main.layers(), [&](size_t layer) {
    const LayerTraffic traffic(scenario, 0, static_cast<int>(layer), Detail::kCounts);
  });
}

}  // namespace moecarlo
