#pragma once

#include <string>
#include <vector>

#include "analysis/cost/collectives.hpp"
#include "analysis/serving/scheduling.hpp"

namespace moecarlo {

/// One instance of an engine, as far as its rules and flags depend on it.
struct Launch {
  Layout layout;
  Collective collective = Collective::kAllToAll;
  int gpus_per_node = 1;
  bool on_amd = false;
  bool prefills = true;
  bool decodes = true;
  bool is_pool = false;   ///< it is one of two
  int decode_tokens = 0;  ///< the most on a rank in a step of decode
  bool overlaps_halves = false;

  std::string model;       ///< as the engine is given it
  std::string model_type;  ///< as config.json has it; empty if it is not known
  int top_k = 1;
  double hidden = kUnknown;
  bool has_dense_mlps = false;
  bool has_fp8_cache = false;
  // Inner widths that are kept in blocks of FP8; 0 for an MLP that is not.
  double fp8_expert_width = 0;
  std::vector<double> fp8_mlp_widths;
  int drafts = 0;

  int slots = 1;
  int spare_slots = 0;
  bool balances = false;       ///< the engine's own balancer is on
  std::string placement_path;  ///< or it loads this file
  std::string_view dispatch;

  std::optional<Scheduling> scheduling;  ///< of a server, and not of one step

  [[nodiscard]] bool has_all_to_all() const { return sends_to_experts(layout, collective); }
  [[nodiscard]] bool moves_experts() const { return balances || !placement_path.empty(); }
  [[nodiscard]] int nodes() const { return static_cast<int>(divide_up(layout.gpus(), gpus_per_node)); }
};

}  // namespace moecarlo
