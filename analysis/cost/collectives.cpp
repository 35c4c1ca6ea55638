#include "analysis/cost/collectives.hpp"

namespace moecarlo {
namespace {

struct CollectiveKernel {
  double floor_us;
  double floor_us_per_doubling;
  double efficiency;
  double passes;  ///< of the tensor round the ring
};

CollectiveTime time_of(const CollectiveKernel& kernel, int gpus, double token_bytes, const Fabric& fabric,
                       const TimeModel& time) {
  if (gpus == 1) return {};
  const double sent_bytes = kernel.passes * token_bytes * (gpus - 1) / gpus;
  double floor_us = kernel.floor_us + kernel.floor_us_per_doubling * std::log2(gpus);
  double ms = sent_bytes * fabric.link_ms_per_byte() / (kernel.efficiency * fabric.share_of_link(gpus));
  if (!(fabric.share_beyond(gpus) == 0)) {
    // Each GPU of a domain takes its own part of the tensor across the network. No measurement tests this.
    floor_us += kernel.passes * time.constants.network_floor;
    ms =
        larger(ms, sent_bytes / or_unknown(fabric.domain_gpus) * fabric.nic_ms_per_byte() / time.constants.nic_eff);
  }
  return {time.factors.floor * floor_us / kUsPerMs, time.factors.work * ms};
}

}  // namespace

CollectiveTime CollectiveTime::all_reduce(int gpus, double token_bytes, const Fabric& fabric,
                                          const TimeModel& time) {
  const KernelConstants& c = time.constants;
  return time_of({c.reduce_floor, c.reduce_doubling, c.reduce_eff, 2}, gpus, token_bytes, fabric, time);
}

CollectiveTime CollectiveTime::all_gather(int gpus, double token_bytes, const Fabric& fabric,
                                          const TimeModel& time) {
  const KernelConstants& c = time.constants;
  return time_of({c.gather_floor, c.gather_doubling, c.gather_eff, 1}, gpus, token_bytes, fabric, time);
}

Collectives Collectives::of(const Shapes& shapes, Collective collective, const Fabric& fabric,
                            const TimeModel& time) {
  const Layout layout = shapes.layout;
  const double token_bytes =
      kActivationBytes * (shapes.backbone ? shapes.backbone->width : shapes.expert.input_width);
  Calls moe_calls;
  for (const ExpertShapes& stage : shapes.stages) {
    for (const View view : Calls::kViews) moe_calls[view] += stage.calls[view];
  }
  // Of a model without a backbone, only the MoE layers are known.
  const Calls& layer_calls = shapes.backbone ? shapes.mlp_calls : moe_calls;

  Collectives all;
  const CollectiveTime reduce = CollectiveTime::all_reduce(layout.attention_tp, token_bytes, fabric, time);
  const CollectiveTime gather = CollectiveTime::all_gather(layout.gpus(), token_bytes, fabric, time);
  for (const View view : Calls::kViews) {
    // One follows attention. With a single rank another follows the MLP, and sums the experts' outputs too.
    if (layer_calls[view] > 0) all.in_rank[view].add(reduce, layer_calls[view] * (layout.ranks() == 1 ? 2 : 1));
    if (layout.ranks() > 1 && collective == Collective::kAllGather)
      all.in_group[view].add(gather, 2 * moe_calls[view]);
  }
  if (!shapes.backbone) return all;
  const CollectiveTime logits =
      CollectiveTime::all_gather(layout.attention_tp, kActivationBytes * shapes.backbone->vocabulary, fabric, time);
  for (const View view : {View::kSampled, View::kDrafted})
    all.in_rank[view].add(logits, shapes.matrices.back().calls[view]);
  return all;
}

}  // namespace moecarlo
