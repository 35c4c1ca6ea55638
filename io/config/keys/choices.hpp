#pragma once

#include "analysis/cost/exchange.hpp"
#include "sim/engine/scenario.hpp"
#include "sim/named.hpp"

// What the words of a key with choices stand for.
namespace moecarlo {

/// An engine, and the dispatch rule that it uses.
struct EngineRule {
  std::string_view name;
  std::string_view dispatch;
};
inline constexpr std::array<EngineRule, 5> kEngines{{{"sglang", "sglang_static"},
                                                     {"vllm", "vllm"},
                                                     {"trtllm", "round_robin"},
                                                     {"ascend", "ascend"},
                                                     {"deepinfer", "deepseek"}}};

inline constexpr std::array<Named<Phase>, 2> kPhases{{{"decode", Phase::kDecode}, {"prefill", Phase::kPrefill}}};
inline constexpr std::array<Named<Record>, 3> kRecords{
    {{"maxima", Record::kMaxima}, {"gpus", Record::kGpus}, {"slots", Record::kSlots}}};
inline constexpr std::array<Named<ExchangeMode>, 5> kExchangeModes{{{"auto", ExchangeMode::kAuto},
                                                                    {"none", ExchangeMode::kNone},
                                                                    {"serial", ExchangeMode::kSerial},
                                                                    {"overlapped", ExchangeMode::kOverlapped},
                                                                    {"fused", ExchangeMode::kFused}}};
inline constexpr std::array<Named<Blend>, 3> kBlends{
    {{"larger", Blend::kLarger}, {"sum", Blend::kSum}, {"hypotenuse", Blend::kHypotenuse}}};

}  // namespace moecarlo
