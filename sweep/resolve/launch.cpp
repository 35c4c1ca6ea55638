#include "sweep/resolve/launch.hpp"

#include "io/config/keys/layout_name.hpp"
#include "sweep/resolve/layout_keys.hpp"

namespace moecarlo {
namespace {

void describe_model(const Model& model, Launch& launch) {
  launch.top_k = model.moe.gate.router.top_k;
  launch.hidden = or_unknown(model.hidden);
  if (model.weight_format && model.weight_format->name == kFp8.name)
    launch.fp8_expert_width = model.expert_width.value_or(0);
  if (!model.backbone) return;
  launch.has_fp8_cache = model.backbone->cache.name == kFp8.name;
  if (model.backbone->format.name == kFp8.name)
    launch.fp8_mlp_widths = {model.backbone->shared_width, model.backbone->dense_width};
}

/// As a key; empty if nothing does.
std::string nearest_that_works(const Launch& launch, const Point& point) {
  const int experts = point.spec.scenario.main().router.experts;
  const auto works = [&](const Launch& other) {
    return shapes_forbid(point.spec.model, other.layout).empty() && broken_rule(*point.engine, other).empty();
  };
  std::vector<Layout (*)(int)> kinds;
  for (const auto& [name, on] : kLayoutKinds)
    kinds.insert(on(launch.layout.gpus()) == launch.layout ? kinds.begin() : kinds.end(), on);
  const int gpus = launch.layout.gpus();
  // Beyond a node, a few GPUs more or less change least. Inside one, people have those GPUs and no others.
  for (int distance = 1; gpus > launch.gpus_per_node && distance < launch.gpus_per_node * 2; ++distance) {
    for (const int width : {gpus - distance, gpus + distance}) {
      if (width > 1 && is_usual_width(width) && works(in_layout(launch, kinds.front()(width), experts)))
        return "layout = " + layout_name(kinds.front()(width));
    }
  }
  Launch gathering = launch;
  gathering.collective = Collective::kAllGather;
  if (works(gathering)) return "collective = all_gather";
  for (int width = gpus; width > 0; --width) {
    for (const auto on : kinds) {
      if (works(in_layout(launch, on(width), experts))) return "layout = " + layout_name(on(width));
    }
  }
  return "";
}

}  // namespace

Launch launch_of(const Point& point) {
  const Spec& spec = point.spec;
  const Stage& main = spec.scenario.main();
  Launch launch;
  launch.layout = spec.layout;
  launch.collective = spec.serving.step.exchange.collective;
  launch.gpus_per_node = static_cast<int>(spec.hardware.gpus_per_node.value_or(main.cluster.gpus_per_node));
  launch.on_amd = spec.hardware.is_amd;
  launch.decodes = spec.serving.phase == Phase::kDecode;
  launch.prefills = !launch.decodes;
  launch.decode_tokens =
      static_cast<int>(divide_up(spec.scenario.fullest_batch().tokens, spec.layout.attention_tp));
  launch.overlaps_halves = spec.scenario.passes > 1;
  launch.model = "MODEL";
  launch.model_type = point.model_type;
  describe_model(spec.model, launch);
  launch.has_dense_mlps = main.dense_layers > 0 || (spec.model.backbone && spec.model.backbone->dense_mlps > 0);
  launch.drafts = spec.model.speculation.verified_tokens - 1;
  launch.slots = main.cluster.slots;
  launch.spare_slots = main.cluster.slots - main.router.experts;
  // Where all experts are alike, or all on each GPU, a balancer has nothing to do.
  launch.balances = main.placement->follows_load && spec.layout.ep > 1 && !main.routing->is_forced() &&
                    (!main.routing->is_uniform() || launch.spare_slots > 0);
  if (main.placement->place == nullptr) launch.placement_path = point.keys.row.text("placement_file");
  launch.dispatch = spec.scenario.dispatch->name;
  return launch;
}

Launch in_layout(Launch launch, Layout layout, int experts) {
  launch.layout = layout;
  if (layout.expert_tp > 1) launch.collective = Collective::kAllGather;
  launch.slots = static_cast<int>(round_up(experts + launch.spare_slots, layout.ep));
  launch.spare_slots = launch.slots - experts;
  launch.balances = launch.balances && layout.ep > 1;
  return launch;
}

bool can_launch(const Point& point) {
  return point.engine == nullptr || broken_rule(*point.engine, launch_of(point)).empty();
}

void note_launch(const Launch& launch, const Point& point, Notes& notes) {
  if (point.engine == nullptr) return;
  const std::string rule = broken_rule(*point.engine, launch);
  if (rule.empty()) return;
  Launch unbalanced = launch;
  unbalanced.balances = false;
  const std::string nearest = launch.balances && broken_rule(*point.engine, unbalanced).empty()
                                  ? "placement = linear"
                                  : nearest_that_works(launch, point);
  notes.warn("cannot_launch",
             fmt::format("{} cannot launch {}: {}{}{}", point.engine->title, layout_name(launch.layout), rule,
                         nearest.empty() ? "" : "; the nearest that works is ", nearest));
}

}  // namespace moecarlo
