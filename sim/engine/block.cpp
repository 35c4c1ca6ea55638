#include "sim/engine/block.hpp"

#include <oneapi/tbb/parallel_pipeline.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>

#include "sim/shape.hpp"

namespace moecarlo {

void stream_blocks(int64_t first_step, int64_t steps, size_t block_bytes, bool in_order,
                   const std::function<void(Block&)>& produce, const BlockSink& sink) {
  constexpr size_t kBytesInFlight = size_t{256} << 20U;
  struct Slot {
    Block block;
    std::function<bool()> finish;
    std::atomic<bool> busy = false;
  };
  const size_t threads = tbb::this_task_arena::max_concurrency();
  const auto blocks = static_cast<size_t>(divide_up(steps, kBlockSteps));
  std::vector<Slot> slots(
      std::max<size_t>(1, std::min({2 * threads - 1, blocks, kBytesInFlight / (block_bytes + 1)})));
  auto next = static_cast<size_t>(first_step / kBlockSteps);
  std::atomic<bool> wanted = true;

  const auto issue = [&](tbb::flow_control& flow) -> Slot* {
    if (next == blocks || !wanted) {
      flow.stop();
      return nullptr;
    }
    // The first free one, so that no more buffers are filled than are in flight at once.
    Slot* slot = &*std::ranges::find_if(slots, [](Slot& one) { return !one.busy.exchange(true); });
    slot->block.first_step = static_cast<int64_t>(next++) * kBlockSteps;
    slot->block.steps = static_cast<int>(std::min<int64_t>(kBlockSteps, steps - slot->block.first_step));
    if (in_order) produce(slot->block);
    return slot;
  };
  const auto work = [&](Slot* slot) {
    if (!in_order) produce(slot->block);
    slot->finish = sink(slot->block);
    return slot;
  };
  const auto finish = [&](Slot* slot) {
    if (wanted) wanted = slot->finish();
    slot->finish = nullptr;
    slot->busy = false;
  };
  // Isolated, so that a failure elsewhere cannot cut this stream short and make it look finished.
  tbb::task_group_context context(tbb::task_group_context::isolated);
  tbb::parallel_pipeline(slots.size(),
                         tbb::make_filter<void, Slot*>(tbb::filter_mode::serial_in_order, issue) &
                             tbb::make_filter<Slot*, Slot*>(tbb::filter_mode::parallel, work) &
                             tbb::make_filter<Slot*, void>(tbb::filter_mode::serial_in_order, finish),
                         context);
}

}  // namespace moecarlo
