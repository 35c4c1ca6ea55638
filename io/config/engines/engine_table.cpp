#include <algorithm>

#include "io/config/engines/engines.hpp"

// The one table of engines: what each can launch, its flags, and for which models it moves experts. It was read
// from their sources; no engine was run.
namespace moecarlo {
namespace {

using enum LaunchSetting::Kind;
using L = const Launch&;

bool always(L /*launch*/) { return true; }
bool has_ep(L l) { return l.layout.ep > 1; }
bool has_dp(L l) { return l.layout.ranks() > 1; }
bool has_nodes(L l) { return l.nodes() > 1; }
bool has_file(L l) { return !l.placement_path.empty(); }
bool runs_balancer(L l) { return l.balances; }
bool has_drafts(L l) { return l.drafts > 0; }
bool has_fp8_cache(L l) { return l.has_fp8_cache; }
bool is_pool(L l) { return l.is_pool; }
bool schedules(L l) { return l.scheduling.has_value(); }
bool chunks(L l) { return l.scheduling && l.prefills && l.scheduling->chunks_prompts; }
bool keeps_prompts_whole(L l) { return l.scheduling && l.prefills && !l.scheduling->chunks_prompts; }
bool holds(L l) { return l.scheduling && l.scheduling->wait_steps > 0 && has_dp(l) && !l.is_pool; }
bool never_mixes(L l) { return l.scheduling && !l.is_pool && !l.scheduling->mixes_steps; }
template <RankPolicy kPolicy>
bool chooses(L l) {
  return l.scheduling && has_dp(l) && l.scheduling->policy == kPolicy;
}

/// Block FP8 has a scale for every 128 values, and a shard must hold whole blocks.
bool splits_fp8_block(L l) {
  constexpr double kBlock = 128;
  const auto splits = [](double width, int gpus) { return gpus > 1 && std::fmod(width / gpus, kBlock) != 0; };
  return splits(l.fp8_expert_width, l.layout.expert_tp) ||
         std::ranges::any_of(l.fp8_mlp_widths, [&](double width) { return splits(width, l.layout.attention_tp); });
}
constexpr std::string_view kFp8Rule = "with block FP8, each GPU's shard of an MLP must be a multiple of 128 wide";

// DeepEP dd758caf. On AMD's GPUs the engines use MoRI in its place.
bool on_deepep(L l) { return l.has_all_to_all() && !l.on_amd; }
bool on_mori(L l) { return l.has_all_to_all() && l.on_amd; }
bool low_latency(L l) { return on_deepep(l) && l.decodes; }
bool normal_takes(L l) {
  return std::ranges::count(std::array{2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 144, 160}, l.layout.ep) > 0;
}
constexpr int kLowLatencyTopK = 11;
constexpr int kLowLatencyTokens = 128;  // on a rank, unless the environment raises it
constexpr int kNode = 8;
constexpr std::array<double, 8> kLowLatencyWidths{2048, 2560, 3072, 4096, 5120, 6144, 7168, 8192};

// clang-format off
// The schedulers are those of vLLM 64721312 and SGLang 6fa3f9df.
SchedulerDefaults sglang_scheduler() {
  return {.scheduling = {.policy = RankPolicy::kRoundRobin, .max_requests = 4096, .max_tokens = 8192, .mixes_steps = false,
                         .admission = Admission::kShareOfOutput, .holding = Holding::kUntilAllHaveOne, .graphs = {{}, false, true}},
          .prefill_pool_policy = RankPolicy::kRandom, .limits_are_of_instance = true, .max_tokens_with_fp4 = 16384,
          .graph_steps = {{{16, 4}, {256, 8}, {512, 16}, {4096, 32}}}, .launch = &KernelConstants::launch_sglang};
}
SchedulerDefaults vllm_scheduler() {
  return {.scheduling = {.policy = RankPolicy::kVllm, .max_requests = 1024, .max_tokens = 8192,
                         .admission = Admission::kPrompt, .holding = Holding::kToEveryNthStep, .graphs = {{}, true, false}},
          .graph_steps = {{{256, 8}, {512, 16}}}, .launch = &KernelConstants::launch_vllm};
}
SchedulerDefaults trtllm_scheduler() {
  return {.scheduling = {.policy = RankPolicy::kTrtllm, .max_requests = 2048, .max_tokens = 8192, .chunks_prompts = false,
                         .admission = Admission::kWholeOutput, .holding = Holding::kUntilAllHaveOneOrOneIdles},
          .graph_steps = {{{128, 8}, {2048, 64}}}, .launch = &KernelConstants::launch_trtllm};
}

constexpr LaunchRule kNormalRanks{[](L l) { return on_deepep(l) && l.prefills && !normal_takes(l); }, "DeepEP's normal mode, which prefill uses, takes 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 144 or 160 ranks"};
constexpr LaunchRule kLowLatencyRanks{[](L l) { return low_latency(l) && l.layout.ep > kNode && l.layout.ep % kNode != 0; }, "DeepEP's low-latency mode takes under 8 ranks or a multiple of 8"};
constexpr LaunchRule kLowLatencyPicks{[](L l) { return low_latency(l) && l.top_k > kLowLatencyTopK; }, "DeepEP's low-latency mode takes at most top-11, and the model has top-{top_k}"};
constexpr LaunchRule kLowLatencyWidth{[](L l) { return low_latency(l) && is_known(l.hidden) && std::ranges::count(kLowLatencyWidths, l.hidden) == 0; }, "DeepEP's low-latency mode has no kernel for a hidden width of {hidden}"};

constexpr auto kSglangRules = std::to_array<LaunchRule>({
  {[](L l) { return splits_fp8_block(l) && !l.on_amd; }, kFp8Rule},
  {[](L l) { return has_nodes(l) && l.layout.gpus() % l.nodes() != 0; }, "it needs equally many GPUs on each node, and {gpus} GPUs on {nodes} nodes are not"},
  kNormalRanks, kLowLatencyRanks, kLowLatencyPicks, kLowLatencyWidth,
  {[](L l) { return (l.moves_experts() || l.spare_slots > 0) && !l.has_all_to_all(); }, "it moves or copies experts only behind an all-to-all"},
});
constexpr auto kSglangSettings = std::to_array<LaunchSetting>({
  {always, "--tp-size {gpus}"},
  {has_dp, "--dp-size {ranks}"},
  {has_ep, "--ep-size {ep}"},
  {[](L l) { return has_nodes(l) || has_file(l); }, "--nnodes {nodes}"},
  // Without the last two, it shards the head and dense MLPs over all the GPUs.
  {has_dp, "--enable-dp-attention --enable-dp-lm-head"},
  {[](L l) { return has_dp(l) && l.has_dense_mlps; }, "--moe-dense-tp-size 1"},
  {on_deepep, "--moe-a2a-backend deepep"},
  {on_mori, "--moe-a2a-backend mori"},
  {[](L l) { return low_latency(l) && !l.prefills && (l.is_pool || !normal_takes(l)); }, "--deepep-mode low_latency"},
  {[](L l) { return on_deepep(l) && !l.decodes; }, "--deepep-mode normal"},
  {[](L l) { return low_latency(l) && l.decode_tokens > kLowLatencyTokens; }, "SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK={decode_tokens}", kEnvironment},
  {[](L l) { return l.overlaps_halves; }, "--enable-two-batch-overlap"},
  {runs_balancer, "--enable-eplb"},
  {[](L l) { return l.moves_experts() || l.spare_slots > 0; }, "--ep-num-redundant-experts {spare_slots}"},
  {[](L l) { return l.moves_experts() && l.dispatch.starts_with("sglang_static"); }, "--ep-dispatch-algorithm static"},
  {[](L l) { return l.moves_experts() && !l.dispatch.starts_with("sglang_static"); }, "--ep-dispatch-algorithm dynamic"},
  {has_file, "--init-expert-location {path}"},
  {has_fp8_cache, "--kv-cache-dtype fp8_e4m3"},
  {has_drafts, "--speculative-algorithm EAGLE --speculative-num-steps {drafts} --speculative-eagle-topk 1 --speculative-num-draft-tokens {verified}"},
  {is_pool, "--disaggregation-mode {pool}"},
  {schedules, "--max-running-requests {all_requests}"},
  {chunks, "--chunked-prefill-size {all_tokens}"},
  {keeps_prompts_whole, "--chunked-prefill-size -1 --max-prefill-tokens {max_tokens}"},
  {[](L l) { return l.scheduling && !l.is_pool && l.scheduling->mixes_steps; }, "--enable-mixed-chunk"},
  {holds, "--enable-prefill-delayer --prefill-delayer-max-delay-passes {wait_steps}"},
  {chooses<RankPolicy::kLeastRequests>, "--load-balance-method total_requests"},
  {chooses<RankPolicy::kLeastTokens>, "--load-balance-method total_tokens"},
});

constexpr auto kVllmRules = std::to_array<LaunchRule>({
  {splits_fp8_block, kFp8Rule},
  {[](L l) { return has_ep(l) && l.layout.expert_tp > 1; }, "it deals experts out or shards them, and never both"},
  {never_mixes, "it always decodes in the steps in which it prefills (mixed_steps)"},
  // Its low-latency kernels serve prompts too, except in a prefill pool.
  {[](L l) { return !l.decodes && kNormalRanks.is_broken(l); }, kNormalRanks.text},
  kLowLatencyRanks, kLowLatencyPicks, kLowLatencyWidth,
});
constexpr auto kVllmSettings = std::to_array<LaunchSetting>({
  {[](L l) { return l.layout.attention_tp > 1 || !has_dp(l); }, "--tensor-parallel-size {attention_tp}"},
  {has_dp, "--data-parallel-size {ranks}"},
  {[](L l) { return has_dp(l) && has_nodes(l); }, "--data-parallel-size-local {ranks_per_node}"},
  {[](L l) { return !has_dp(l) && has_nodes(l); }, "--nnodes {nodes}"},
  {has_ep, "--enable-expert-parallel"},
  {low_latency, "--all2all-backend deepep_low_latency"},
  {[](L l) { return on_deepep(l) && !l.decodes; }, "--all2all-backend deepep_high_throughput"},
  {on_mori, "--all2all-backend mori"},
  {[](L l) { return l.overlaps_halves; }, "--enable-dbo"},
  {[](L l) { return l.balances || l.spare_slots > 0; }, R"(--enable-eplb --eplb-config '{{"num_redundant_experts": {spare_slots}}}')"},
  {has_fp8_cache, "--kv-cache-dtype fp8"},
  {has_drafts, R"(--speculative-config '{{"method": "mtp", "num_speculative_tokens": {drafts}}}')"},
  {is_pool, R"(--kv-transfer-config '{{"kv_connector": "NixlConnector", "kv_role": "kv_both"}}')"},
  {schedules, "--max-num-seqs {max_requests} --max-num-batched-tokens {max_tokens}"},
  {keeps_prompts_whole, "--no-enable-chunked-prefill"},
  {holds, "--prefill-schedule-interval {wait_steps}"},
});

constexpr auto kTrtllmRules = std::to_array<LaunchRule>({
  {splits_fp8_block, kFp8Rule},
  {[](L l) { return has_dp(l) && l.layout.attention_tp > 1; }, "attention is either tensor-parallel over the whole group, or data-parallel"},
  {[](L l) { return (l.moves_experts() || l.spare_slots > 0) && !(has_dp(l) && has_ep(l)); }, "it moves or copies experts only under DP attention"},
  {[](L l) { return l.overlaps_halves; }, "it has no two-batch overlap"},
  {never_mixes, "it always decodes in the steps in which it prefills (mixed_steps)"},
});
constexpr auto kTrtllmSettings = std::to_array<LaunchSetting>({
  {always, "--tp_size {gpus} --ep_size {ep}"},
  {has_dp, "enable_attention_dp: true", kOption},
  {has_file, "moe_config:\n  load_balancer: {json_path}", kOption},
  {[](L l) { return !has_file(l) && (l.balances || l.spare_slots > 0); }, "moe_config: {{load_balancer: {{num_slots: {slots}, layer_updates_per_iter: 1}}}}", kOption},
  {has_fp8_cache, "kv_cache_config: {{dtype: fp8}}", kOption},
  {has_drafts, "speculative_config: {{decoding_type: MTP, num_nextn_predict_layers: {drafts}}}", kOption},
  {is_pool, "cache_transceiver_config: {{backend: DEFAULT}}", kOption},
  {schedules, "--max_batch_size {max_requests} --max_num_tokens {max_tokens}"},
  {schedules, "cuda_graph_config: {{enable_padding: true, max_batch_size: {max_requests}}}", kOption},
  {chunks, "enable_chunked_prefill: true", kOption},
  {holds, "attention_dp_config: {{enable_balance: true, timeout_iters: {wait_steps}, batching_wait_iters: 0}}", kOption},
});

constexpr auto kAscendRules = std::to_array<LaunchRule>({kVllmRules[1]});
constexpr auto kAscendSettings = std::to_array<LaunchSetting>({
  kVllmSettings[0], kVllmSettings[1],
  {has_ep, "--enable-expert-parallel"},
  {has_file, "--additional-config {ascend_config}"},
});

constexpr auto kEngines = std::to_array<ServingEngine>({
  {.name = "sglang", .title = "SGLang", .source = "SGLang e8207a68", .program = "python3 -m sglang.launch_server --model-path",
   .dispatch = "sglang_static", .uses_deepep = true, .floor = &KernelConstants::floor_sglang, .scheduler = sglang_scheduler,
   .rules = kSglangRules, .settings = kSglangSettings,
   .can_balance = [](L l) { return l.has_all_to_all(); },
   .moves_experts_of = "deepseek_v kimi_k2 glm_moe_dsa glm4_moe qwen2_moe qwen3_moe",
   .breaks_routing_of = "longcat bailing_moe_linear sarvam_mla step3_vl"},
  {.name = "vllm", .title = "vLLM", .source = "vLLM ec5795a3", .program = "vllm serve",
   .dispatch = "vllm", .uses_deepep = true, .floor = &KernelConstants::floor_vllm, .scheduler = vllm_scheduler,
   .rules = kVllmRules, .settings = kVllmSettings, .can_balance = has_ep,
   .moves_experts_of = "deepseek_v kimi_k2 glm_moe_dsa glm4_moe qwen3_moe mixtral llama4"},
  {.name = "trtllm", .title = "TensorRT-LLM", .source = "single files of TensorRT-LLM 1.3", .program = "trtllm-serve",
   .dispatch = "round_robin", .scheduler = trtllm_scheduler, .rules = kTrtllmRules, .settings = kTrtllmSettings,
   .can_balance = [](L l) { return has_dp(l) && has_ep(l); },
   // Its moe_model_arch_list.
   .moves_experts_of = "deepseek_v3 deepseek_v4 glm_moe_dsa gpt_oss kimi_k2 mixtral llama4 nemotron_h qwen2_moe qwen3_moe qwen3_5_moe qwen4_exp",
   .list_is_whole = true},
  {.name = "ascend", .title = "vllm-ascend", .source = "vllm-ascend's EPLB guide", .program = "vllm serve",
   .dispatch = "ascend", .floor = &KernelConstants::floor_vllm, .scheduler = vllm_scheduler,
   .rules = kAscendRules, .settings = kAscendSettings, .can_balance = has_ep,
   .moves_experts_of = "deepseek_v3 qwen3_moe"},
  {.name = "deepinfer", .title = "DeepSeek's engine", .source = "DeepSeek's reports", .program = "",
   .dispatch = "deepseek", .scheduler = sglang_scheduler, .can_balance = has_ep, .moves_experts_of = "deepseek_v"},
});
// clang-format on

}  // namespace

std::span<const ServingEngine> serving_engines() { return kEngines; }

}  // namespace moecarlo
