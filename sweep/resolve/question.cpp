#include "sweep/resolve/question.hpp"

#include "io/formats/text/words.hpp"
#include "sweep/resolve/key_notes.hpp"
#include "sweep/resolve/keys.hpp"
#include "sweep/resolve/launch.hpp"
#include "sweep/resolve/layout_keys.hpp"
#include "sweep/resolve/resolve.hpp"
#include "sweep/resolve/sampling_keys.hpp"

namespace moecarlo {
namespace {

constexpr int kMostQuestions = 1000;
/// Activations are not in the memory model, so prefill is held to the batch at which DeepSeek runs it.
constexpr double kMostPrefillTokens = 16384;
/// Beyond the slots that round the experts up to the width.
constexpr std::array kSparesPerGpu{0, 1, 2, 4};

void check_question(const Row& keys) {
  require(keys, "gpus", ", the number of GPUs at hand");
  if (keys["gpus"] < 2)
    refuse("gpus = 1 is not allowed, since deploy has two pools; it must be at least 2, or ask moecarlo size");
  for (const Field key : fields_with(Trait::kOfServing)) {
    if (keys.has(key) && !key->has(Trait::kFitted))
      refuse("{} is a key of serve and size; deploy takes a steady state of equal requests", key->name);
  }
  require(keys, "input_tokens", ", the length of a prompt");
  require(keys, "output_tokens", ", the length of an answer");
  if (keys.has("context")) refuse("deploy takes no context, since input_tokens and output_tokens give it");
  if (keys.has("phase")) refuse("deploy takes no phase, since it sizes a pool for each; plan ranks one phase");
  if (keys.text("time_model") == "roofline")
    refuse("time_model = roofline gives no whole step, which deploy needs; it must be kernels");
  for (const Field key : {Field("ep"), Field("decode_ep"), Field("prefill_ep")}) {
    if (keys[key] >= keys["gpus"])
      refuse("{} = {} leaves none of gpus = {} for the other pool", key->name, keys[key], keys["gpus"]);
  }
}

/// Groups share a node evenly, or take whole ones. The engines have recipes for 1, 2, 4 and multiples of 8.
std::vector<int> widths_for(int gpus, int node, int experts) {
  constexpr int kMostCopiesOfEach = 2;
  const int most = std::min({gpus, kMostCopiesOfEach * experts, static_cast<int>(Field("ep")->most)});
  std::vector<int> widths;
  for (int ep = 1; ep <= most; ++ep) {
    if ((node % ep == 0 || ep % node == 0) && is_usual_width(ep)) widths.push_back(ep);
  }
  return widths;
}

/// Finds the shapes of one pool, whose keys are complete but for what is searched.
class ShapeFinder {
 public:
  ShapeFinder(PoolQuestion& pool, double context_in_memory, double most_requests, Inputs& inputs)
      : pool_(&pool), context_(context_in_memory), most_requests_(most_requests), inputs_(&inputs) {}

  void find(const Row& keys, std::span<const int> widths, int experts) {
    const bool slots_are_pinned =
        keys.has("redundant_slots") || keys.has("redundant_slots_per_gpu") || keys.has("placement_file");
    for (const int ep :
         keys.has("ep") ? std::vector{keys.whole("ep")} : std::vector(widths.begin(), widths.end())) {
      for (const int spares : kSparesPerGpu) {
        if (spares > 0 && (slots_are_pinned || ep == 1)) break;
        Row own = keys;
        own["ep"] = ep;
        if (!slots_are_pinned)
          own["redundant_slots"] = static_cast<double>(round_up(experts, ep) + int64_t{spares} * ep - experts);
        add(own);
      }
    }
    if (pool_->shapes.empty()) std::rethrow_exception(first_refusal_);
    // If none launches they all stay, and the answer has a warning that says why.
    if (std::ranges::any_of(pool_->shapes, [](const Shape& one) { return one.launches && one.ep > 1; }))
      std::erase_if(pool_->shapes, [](const Shape& one) { return !one.launches; });
  }

 private:
  /// A shape that the other keys forbid is passed over.
  void add(const Row& keys) {
    try {
      Shape shape{keys, keys.whole("ep"), 0, 1, 1, {}};
      if (keys.flag("two_batch_overlap") && !(keys["tokens_per_request"] >= 2)) shape.least_batch = 2;
      describe(pool_->point(shape, shape.least_batch, *inputs_), shape);
      pool_->shapes.push_back(shape);
    } catch (const InputError&) {
      if (!first_refusal_) first_refusal_ = std::current_exception();
    }
  }

  void describe(const Point& point, Shape& shape) const {
    const Spec& spec = point.spec;
    const Stage& main = spec.scenario.main();
    const Memory memory = spec.memory_at(context_);
    if (!spec.hardware.hbm_gb) refuse("deploy needs hbm_gb, which the hardware lacks; give --hbm-gb");
    if (memory.doubtful_gb > 0)
      refuse(
          "deploy needs the model's {} to tell what fits; give them, or allow for those weights with --reserved-gb",
          missing_backbone(point.keys));
    if (!memory.fits()) refuse("deploy needs kv_bytes_per_token to tell what fits; give --kv-bytes-per-token");
    if (!is_known(price_step(spec, times_at_mean_load(spec)).moe_ms))
      refuse("ep = {} needs {}, which the hardware lacks", shape.ep, missing_rates(point.keys));
    shape.redundant_slots = shape.keys.has("redundant_slots") && !shape.keys.has("redundant_slots_per_gpu")
                                ? shape.keys.whole("redundant_slots")
                                : main.cluster.slots - main.router.experts;
    shape.launches = can_launch(point);
    shape.least_memory = memory;
    const double tokens = spec.serving.tokens_per_request;
    shape.jag = spec.scenario.passes > 1 || tokens != std::floor(tokens) ? 1 : 0;
    shape.least_batch = spec.scenario.batch().requests;
    const double sampled = std::floor(kMaxGroupTokens / std::ceil(spec.serving.tokens_per_request) / shape.ep);
    const double allowed = pool_->batch_is_pinned ? shape.least_batch : std::min(most_requests_, sampled);
    shape.most_batch =
        memory.fits().value_or(false) ? static_cast<int>(std::fmin(memory.max_requests(), allowed)) : 0;
  }

  PoolQuestion* pool_;
  double context_;
  double most_requests_;
  Inputs* inputs_;
  std::exception_ptr first_refusal_;
};

/// One pool's keys, as far as the question gives them.
Row pool_keys(const Row& question, std::string_view prefix, double node) {
  Row keys = question.for_pool(prefix);
  keys.fill("time_model", intern("kernels"));
  if (keys.has("layout") || keys["attention_tp"] > 1 || keys["expert_tp"] > 1) {
    PointRow pinned = given_point(keys);
    resolve_layout(pinned);
    if (const Layout layout = layout_of(pinned.row); layout != Layout{layout.ep})
      refuse("deploy searches only DEP, and the layout is {}; moecarlo size and serve take any",
             pinned.row.text("layout"));
    keys["ep"] = pinned.row["ep"];
    keys.clear("layout");
  }
  if (keys.text("routing") == "replay")
    refuse("routing = replay has its own batch, and deploy searches for one; use routing = measured");
  for (const Field key : {Field("gpu_requests"), Field("gpu_speeds"), Field("placement_file")}) {
    if (keys.has(key))
      require(keys, prefix == kPrefillPrefix ? Field("prefill_ep") : Field("ep"),
              fmt::format(", since {} is for one width", key->name));
  }
  if (keys.text("engine") == "sglang" || keys.text("dispatch").starts_with("sglang") ||
      keys.text("placement") == "eplb_hierarchical")
    keys["gpus_per_node"] = node;
  return keys;
}

/// A step holds whole prompts, or else an even chunk of one. Returns the most prompts.
double describe_prefill(Row& keys, PoolQuestion& pool) {
  if (keys.text("placement") == "file" && !keys.has("prefill_placement") && !keys.has("placement_file"))
    keys.clear("placement");
  const double input = keys["input_tokens"];
  const double computed = std::max(1.0, std::round(input * (1 - keys.find("cached_input_share").value_or(0))));
  const double room = keys.find("tokens_per_gpu").value_or(kMostPrefillTokens);
  const double prompts = keys.find("requests_per_gpu").value_or(std::max(1.0, std::floor(room / computed)));
  pool.phase = Phase::kPrefill;
  pool.steps_per_request = std::ceil(computed / room);
  pool.max_ttft_ms = keys.find("max_ttft_ms");
  pool.batch_is_pinned = keys.has("tokens_per_gpu") || keys.has("requests_per_gpu");
  const double chunk = std::ceil(computed / pool.steps_per_request);
  if (keys.has("tokens_per_gpu") && prompts * chunk > room) {
    refuse(
        "prefill_requests_per_gpu = {} with {} tokens each does not fit in prefill_tokens_per_gpu = {}; give one "
        "of them",
        prompts, chunk, room);
  }
  keys.set_text("phase", "prefill");
  keys.clear("tokens_per_gpu");
  keys["tokens_per_request"] = chunk;
  if (pool.batch_is_pinned) keys["requests_per_gpu"] = prompts;
  // Attention grows in line with what is cached, so the middle chunk stands for them all.
  keys["context"] = input - std::round((pool.steps_per_request - 1) / 2 * chunk);
  return prompts;
}

}  // namespace

Point PoolQuestion::point(const Shape& shape, int batch, Inputs& inputs, std::optional<int> most_steps) const {
  Row keys = shape.keys;
  if (!batch_is_pinned) keys["requests_per_gpu"] = batch;
  if (most_steps) {
    keys["steps"] = std::fmin(keys["steps"], *most_steps);
    keys.clear("target_se");
  }
  return resolve(keys, inputs);
}

double PoolQuestion::longest_step_ms(const Spec& spec) const {
  if (phase == Phase::kPrefill) return max_ttft_ms.value_or(INFINITY) / steps_per_request;
  return step_ms_at_speed(spec, spec.serving.min_user_speed.value_or(0));
}

double PoolQuestion::requests_per_step(const Spec& spec) const {
  const double requests = static_cast<double>(spec.scenario.whole_demand().requests()) / spec.scenario.gpus();
  return phase == Phase::kPrefill ? requests / steps_per_request : requests * tokens_gained(spec) / output_tokens;
}

Question resolve_question(const Row& given, Inputs& inputs) {
  check_question(given);
  const Row& hardware =
      inputs.hardware(interned(given.find("hardware").value_or(initial_values()["hardware"]))).row;
  const double node = given.find("gpus_per_node")
                          .value_or(hardware.find("gpus_per_node").value_or(initial_values()["gpus_per_node"]));
  Row decode = pool_keys(given, kDecodePrefix, node);
  PointRow model = given_point(decode);
  resolve_shape(model, inputs);
  require(model.row, "experts", ", or --model");
  if (decode.has("traffic")) inputs.traffic(model.row, "traffic");
  const int experts = model.row.whole("experts");
  const std::vector<int> widths = widths_for(given.whole("gpus"), static_cast<int>(node), experts);

  Question question{given, "", given.whole("gpus"), !decode.has("traffic"), {}, {}};
  if (!decode.has("placement") && !decode.has("placement_file") && !given.has("prefill_placement")) {
    question.unbalancing = parse_keys(
        "placement=linear decode_redundant_slots=0 prefill_redundant_slots=0 decode_redundant_slots_per_gpu=0 "
        "prefill_redundant_slots_per_gpu=0");
  }
  question.longest_context = given["input_tokens"] + given["output_tokens"];
  // Requests are at every stage of their answers, and a paged cache holds only what each has so far.
  decode["context"] = given["input_tokens"] + std::floor(given["output_tokens"] / 2);
  question.decode.output_tokens = given["output_tokens"];
  question.decode.batch_is_pinned = decode.has("requests_per_gpu") || decode.has("tokens_per_gpu");
  ShapeFinder(question.decode, decode["context"], INFINITY, inputs).find(decode, widths, experts);
  located("the prefill pool", [&] {
    Row prefill = pool_keys(given, kPrefillPrefix, node);
    const double prompts = describe_prefill(prefill, question.prefill);
    ShapeFinder(question.prefill, given["input_tokens"], prompts, inputs).find(prefill, widths, experts);
  });
  return question;
}

std::vector<Question> resolve_questions(const Sweep& sweep, Inputs& inputs) {
  std::vector<Question> questions;
  for (const Asked& asked : combinations_of(sweep, kMostQuestions, "deploy")) {
    questions.push_back(located(asked.place, [&] { return resolve_question(asked.keys, inputs); }));
    questions.back().label = asked.label;
  }
  return questions;
}

}  // namespace moecarlo
