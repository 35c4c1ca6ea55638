#include "sweep/resolve/designs.hpp"

#include "io/config/keys/layout_name.hpp"
#include "sweep/resolve/keys.hpp"
#include "sweep/resolve/launch.hpp"
#include "sweep/resolve/layout_keys.hpp"
#include "sweep/resolve/model_keys.hpp"

namespace moecarlo {
namespace {

constexpr int kMostSizings = 100;
/// The widest that were measured, and twice that for a model that needs two nodes.
constexpr int kWidestTp = 16;
constexpr int kWidestDep = 72;
/// By PoolRole.
constexpr std::array<std::string_view, 3> kRolePrefixes{"", kDecodePrefix, kPrefillPrefix};

void check_sizing(const Row& given) {
  if (given.has("gpus") == given.has("request_rate"))
    refuse(
        "size needs either --gpus, to find the load that they hold, or --request-rate, to find the GPUs that it "
        "needs");
  if (given.has("concurrency"))
    refuse("size finds the users itself; give --gpus or --request-rate, or ask serve about a concurrency");
}

Row without_layouts(Row keys) {
  for (const std::string_view prefix : kRolePrefixes) {
    for (const char* name : {"layout", "ep", "attention_tp", "expert_tp", "instances"})
      keys.clear(prefixed(prefix, name));
  }
  return keys;
}

std::vector<Layout> layouts_to_try(const Row& given, std::string_view prefix, const Model& model, int gpus) {
  if (has_layout(given, prefix)) {
    Row own;
    for (const Field key : {Field("layout"), Field("ep"), Field("attention_tp"), Field("expert_tp")})
      own[key] = given[prefixed(prefix, key->name)];
    PointRow pinned = given_point(own);
    resolve_layout(pinned);
    return {layout_of(pinned.row)};
  }
  std::vector<Layout> layouts;
  for (int width = 1; width <= std::min({gpus, kWidestDep, model.moe.gate.router.experts}); ++width) {
    for (const auto& [name, on] : kLayoutKinds) {
      const bool is_tried = name == "dep" || (name != "dtp" && width <= kWidestTp);
      if (is_tried && is_usual_width(width) && shapes_forbid(model, on(width)).empty() &&
          std::ranges::count(layouts, on(width)) == 0)
        layouts.push_back(on(width));
    }
  }
  return layouts;
}

SizeQuestion resolve_size_question(const Row& given, Inputs& inputs) {
  check_sizing(given);
  SizeQuestion question;
  question.given = given;
  Row& keys = question.keys = without_layouts(given);
  keys.clear("gpus");
  keys["request_rate"] = 1;
  // Under uniform routing no balancer could ever be worth its flag.
  if (!keys.has("traffic")) keys.fill("routing", intern("lognormal"));
  if (keys.has("accept_length")) keys.fill("tokens_per_request", std::floor(keys["accept_length"]) + 1);
  if (given.has("gpus")) question.gpus = given.whole("gpus");
  question.demand = given.find("request_rate");
  question.requests_are_pinned = given.has("requests");
  const auto is_of_pool = [&](Field key) {
    return given.has(key) && !key->prefix.empty() && !key->has(Trait::kFitted);
  };
  question.tries_one_pool = std::ranges::none_of(all_keys(), is_of_pool);
  question.tries_two_pools = !question.tries_one_pool || (!has_layout(given, "") && !given.has("instances"));

  // A single GPU is a layout of every model, so it shows the model's shapes.
  Row probe = keys;
  for (const Field key : all_keys()) {
    if (is_of_pool(key) || key == "placement_file" || key == "gpu_speeds" || key == "exchange" ||
        key == "calibrated_on")
      probe.clear(key);
  }
  set_layout(probe, {});
  const Model model = resolve_serving(probe, inputs).pools.front().point.spec.model;
  for (size_t role = 0; role < kRolePrefixes.size(); ++role) {
    const std::string_view prefix = kRolePrefixes[role];
    question.layouts[role] =
        layouts_to_try(given, has_layout(given, prefix) ? prefix : "", model, question.gpus.value_or(kWidestDep));
    if (const auto count = given.for_pool(role == 0 ? kDecodePrefix : prefix).find("instances"))
      question.instances[role] = static_cast<int>(*count);
  }
  return question;
}

/// Where the all-to-all cannot be launched, gathering may be.
Design resolved(Row keys, Inputs& inputs) {
  Design design{keys, resolve_serving(keys, inputs)};
  bool gathers = false;
  for (const PoolPlan& pool : design.point.pools) {
    const Field key = prefixed(pool.prefix(), "collective");
    if (!pool.launch().has_all_to_all() || keys.has(key) || keys.has("collective") ||
        broken_rule(design.point.engine(), pool.launch()).empty())
      continue;
    keys.set_text(key, "all_gather");
    gathers = true;
  }
  return gathers ? Design{keys, resolve_serving(keys, inputs)} : design;
}

/// Lists changes as words such as "placement=linear".
class Choices {
 public:
  std::vector<std::string> all;

  Choices(const SizeQuestion& question, const PoolPlan& pool) : given_(&question.given), prefix_(pool.prefix()) {}

  void offer(Field key, const auto& value) {
    const Field own = key->has(Trait::kPerPool) ? prefixed(prefix_, key->name) : key;
    if (!given_->has(key) && !given_->has(own)) all.push_back(fmt::format("{}={}", own->name, value));
  }

 private:
  const Row* given_;
  std::string_view prefix_;
};

void offer_balancing(const PoolPlan& pool, Choices& choices) {
  const Launch launch = pool.launch();
  if (pool.layout().ranks() > 1 && pool.layout().expert_tp == 1)
    choices.offer("collective", launch.has_all_to_all() ? "all_gather" : "all_to_all");
  if (!launch.balances) return;
  if (launch.spare_slots == 0) choices.offer("placement", "linear");
  choices.offer("redundant_slots", launch.spare_slots + pool.layout().ep);
}

void offer_scheduling(const PoolPlan& pool, double batch, Choices& choices) {
  constexpr std::array kWaits{4, 12, 30, 60};
  constexpr std::array kTokenFactors{0.25, 0.5, 2.0, 4.0};
  constexpr std::array kBatchFactors{1.15, 1.4};
  constexpr int kLeastTokens = 512;
  // Activations are not in the memory model, so a step is held to what DeepSeek runs.
  constexpr int kMostTokens = 16384;
  const Scheduling& rules = pool.scheduling;
  for (const double factor : pool.role == PoolRole::kDecode ? std::span<const double>() : kTokenFactors) {
    if (const auto tokens = static_cast<int>(factor * rules.max_tokens);
        tokens >= kLeastTokens && tokens <= kMostTokens)
      choices.offer("max_batch_tokens", tokens);
  }
  for (const double factor : pool.role == PoolRole::kPrefill ? std::span<const double>() : kBatchFactors) {
    if (const double most = std::ceil(factor * batch); most < rules.max_requests)
      choices.offer("max_batch_requests", most);
  }
  if (pool.role == PoolRole::kBoth && !rules.mixes_steps && pool.launch().drafts == 0)
    choices.offer("mixed_steps", "true");
  if (pool.layout().ranks() == 1) return;
  for (const int wait : pool.role == PoolRole::kBoth ? kWaits : std::span<const int>()) {
    if (wait != rules.wait_steps) choices.offer("prefill_wait_steps", wait);
  }
  Launch by_tokens = pool.launch();
  by_tokens.scheduling.value().policy = RankPolicy::kLeastTokens;
  if (launch_command(*pool.point.engine, by_tokens) != launch_command(*pool.point.engine, pool.launch()))
    choices.offer("rank_policy", "least_tokens");
}

}  // namespace

std::vector<SizeQuestion> resolve_size_questions(const Sweep& sweep, Inputs& inputs) {
  const std::vector<Asked> all = combinations_of(sweep, kMostSizings, "size");
  std::vector<SizeQuestion> questions;
  for (const Asked& asked : all) {
    questions.push_back(located(asked.place, [&] { return resolve_size_question(asked.keys, inputs); }));
    questions.back().label = asked.label;
  }
  return questions;
}

std::optional<std::pair<SizeQuestion, std::string>> in_fp8(const SizeQuestion& question, Inputs& inputs) {
  const std::string words = fp8_keys(question.given, inputs);
  if (words.empty()) return std::nullopt;
  Row given = question.given;
  given.overlay(parse_keys(words));
  return std::pair(resolve_size_question(given, inputs), words);
}

std::string Design::fault_of(size_t pool) const {
  const PoolPlan& plan = point.pools[pool];
  const std::string rule = broken_rule(point.engine(), plan.launch());
  return rule.empty()
             ? plan.misfit
             : fmt::format("{} cannot launch {}: {}", point.engine().title, layout_name(plan.layout()), rule);
}

std::string_view Design::kind() const {
  const Layout layout = point.pools.front().layout();
  return point.pools.size() > 1 ? "two_pools" : layout.ranks() > 1 ? "dep" : layout.ep > 1 ? "tep" : "tp";
}

Design design_of(const SizeQuestion& question, std::span<const Layout> layouts, Inputs& inputs) {
  Row keys = question.keys;
  for (size_t pool = 0; pool < layouts.size(); ++pool)
    keys.set_text(prefixed(kRolePrefixes[layouts.size() - 1 + pool], "layout"), layout_name(layouts[pool]));
  return resolved(keys, inputs);
}

std::vector<Design> variants_of(const SizeQuestion& question, const Design& design, double batch, Inputs& inputs) {
  std::vector<Row> rows;
  for (const PoolPlan& pool : design.point.pools) {
    Choices choices(question, pool);
    offer_balancing(pool, choices);
    offer_scheduling(pool, batch, choices);
    for (const std::string& words : choices.all) rows.emplace_back(design.keys).overlay(parse_keys(words));
  }
  if (design.keys.has("accept_length")) {
    Row& plain = rows.emplace_back(design.keys);
    for (const Field key : {Field("accept_length"), Field("tokens_per_request"), Field("drafter")})
      plain.clear(key);
  }
  std::vector<Design> variants;
  for (const Row& keys : rows) {
    Design variant{keys, resolve_serving(keys, inputs)};
    if (variant.fault_of(0).empty() && variant.fault_of(variant.point.pools.size() - 1).empty())
      variants.push_back(std::move(variant));
  }
  return variants;
}

ServePoint loaded_design(const Design& design, std::span<const int> instances, double rate, int64_t requests,
                         Inputs& inputs) {
  Row keys = design.keys;
  for (size_t pool = 0; pool < instances.size(); ++pool)
    keys[prefixed(design.point.pools[pool].prefix(), "instances")] = instances[pool];
  keys["request_rate"] = rate;
  if (keys.has("workload")) keys["requests"] = static_cast<double>(requests);
  return resolve_serving(keys, inputs);
}

}  // namespace moecarlo
