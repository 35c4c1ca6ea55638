#pragma once

#include "sweep/resolve/serve_point.hpp"

// What `size` resolves its keys to, and the deployments among which it chooses.
namespace moecarlo {

struct SizeQuestion {
  Row given;
  Row keys;           ///< what each of its deployments has
  std::string label;  ///< names it among the others, or is empty
  // One of these.
  std::optional<int> gpus;
  std::optional<double> demand;  ///< requests a second
  bool tries_one_pool = true;
  bool tries_two_pools = true;
  // By PoolRole.
  std::array<std::vector<Layout>, 3> layouts;
  std::array<std::optional<int>, 3> instances;  ///< where a key pins them
  bool requests_are_pinned = false;
};
std::vector<SizeQuestion> resolve_size_questions(const Sweep& sweep, Inputs& inputs);
/// The same question with all that is in BF16 in FP8, and those keys in words; nothing if there is no such thing.
std::optional<std::pair<SizeQuestion, std::string>> in_fp8(const SizeQuestion& question, Inputs& inputs);

/// A deployment, but for its number of instances and its load.
struct Design {
  Row keys;
  ServePoint point;

  /// Why a pool cannot serve the requests, or the engine cannot launch it; empty if all is well.
  [[nodiscard]] std::string fault_of(size_t pool) const;
  [[nodiscard]] std::string_view kind() const;
};
/// One layout for one pool, or those of decode and prefill.
Design design_of(const SizeQuestion& question, std::span<const Layout> layouts, Inputs& inputs);
/// The designs that differ from this in one choice that no key pins, and that launch. `batch` is about what a rank
/// of it decodes at once.
std::vector<Design> variants_of(const SizeQuestion& question, const Design& design, double batch, Inputs& inputs);

/// The point that `serve` makes of a design, with instances for each pool.
ServePoint loaded_design(const Design& design, std::span<const int> instances, double rate, int64_t requests,
                         Inputs& inputs);

}  // namespace moecarlo
