#pragma once

#include <span>

#include "io/config/engines/launch.hpp"

// What is known of each serving engine. The table itself is engine_table.cpp.
namespace moecarlo {

using LaunchTest = bool (*)(const Launch&);

/// Something that an engine cannot start.
struct LaunchRule {
  LaunchTest is_broken;
  std::string_view text;
};

/// A part of an engine's command line. The text may hold a figure of the launch in braces; engines.cpp lists them.
struct LaunchSetting {
  enum class Kind : uint8_t { kFlag, kEnvironment, kOption };  ///< an option is a line of the engine's YAML file
  LaunchTest applies;
  std::string_view text;
  Kind kind = Kind::kFlag;
};

/// What an engine's scheduler does unless it is told otherwise.
struct SchedulerDefaults {
  Scheduling scheduling;
  RankPolicy prefill_pool_policy = scheduling.policy;
  bool limits_are_of_instance = false;              ///< its most requests and tokens are divided among the ranks
  int max_tokens_with_fp4 = scheduling.max_tokens;  ///< on Blackwell and later
  /// CUDA graphs: after 1, 2 and 4, up to so many in steps of so many.
  std::array<std::pair<int, int>, 4> graph_steps = {};
  double KernelConstants::*launch = nullptr;
};

struct ServingEngine {
  std::string_view name;
  std::string_view title;
  std::string_view source;   ///< what this entry was read from
  std::string_view program;  ///< the command up to its flags; empty if the engine is not public
  std::string_view dispatch;
  bool uses_deepep = false;
  double KernelConstants::*floor = &KernelConstants::floor_trtllm;
  SchedulerDefaults (*scheduler)() = nullptr;
  std::span<const LaunchRule> rules = {};
  std::span<const LaunchSetting> settings = {};
  /// Whether it can move experts in such a layout, by its balancer or by a file.
  LaunchTest can_balance = nullptr;
  // The starts of model types, with spaces between.
  std::string_view moves_experts_of = {};   ///< those that are known to work
  std::string_view breaks_routing_of = {};  ///< those whose weights it moves without telling the router
  bool list_is_whole = false;               ///< it is known to ignore all others
};
std::span<const ServingEngine> serving_engines();

/// The text of a rule or a setting, with the launch's figures in it.
std::string filled_in(std::string_view text, const Launch& launch);
/// The first rule that a launch breaks; empty if it breaks none.
std::string broken_rule(const ServingEngine& engine, const Launch& launch);
/// Why the engine may not move this model's experts; empty if it is known to.
std::string placement_doubt(const ServingEngine& engine, const Launch& launch);

struct LaunchSettings {
  std::string environment;
  std::string flags;
  std::vector<std::string> options;
};
LaunchSettings launch_settings(const ServingEngine& engine, const Launch& launch);
/// One line for a POSIX shell; empty if the engine is not public.
std::string launch_command(const ServingEngine& engine, const Launch& launch);

}  // namespace moecarlo
