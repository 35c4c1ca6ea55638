#pragma once

#include <cstdint>
#include <vector>

namespace moecarlo {

/// A matrix of weights.
struct Projection {
  enum class Role : uint8_t {
    kInner,
    kOutput,       ///< or part of an MLP: NVFP4 checkpoints quantise only these
    kUnquantised,  ///< BF16 in every checkpoint
  };
  double in = 0;
  double out = 0;
  Role role = Role::kInner;
};

/// Layers that attend alike. A size of 0 means that they lack that part, or that limit.
struct AttentionBlock {
  enum class Kind : uint8_t {
    kGrouped,     ///< grouped-query
    kLatent,      ///< one low-rank entry serves all heads, as in DeepSeek-V3
    kCompressed,  ///< a window, and entries that each stand for several tokens, as in DeepSeek-V4
    kLinear,      ///< a recurrent state in place of a cache: gated delta rules and Mamba-2
  };
  Kind kind = Kind::kGrouped;
  double layers = 0;

  double heads = 0;      ///< of queries; in a linear block, of values
  double kv_heads = 0;   ///< in a linear block, of keys
  double key_width = 0;  ///< of a head; in a latent block, without its rotary part
  double value_width = 0;
  double rope_width = 0;
  double q_rank = 0;
  double kv_rank = 0;
  double out_groups = 0;
  double out_rank = 0;
  double gated = 0;  ///< 1 if the output has a gate
  double extra = 0;  ///< further outputs of a linear block's first projection

  double window = 0;
  double ratio = 0;        ///< tokens to a compressed entry
  double compressor = 0;   ///< its width
  double selected = 0;     ///< the most keys that a token selects
  double index_heads = 0;  ///< of the index that selects them, if these layers run one
  double index_scan = 0;   ///< the most keys that it scans

  bool operator==(const AttentionBlock&) const = default;

  [[nodiscard]] std::vector<Projection> projections(double model_width) const;
  /// What one of `gpus` that share its heads holds. Latent and compressed caches, and indexes, stay whole.
  [[nodiscard]] AttentionBlock shared_by(double gpus) const;

  /// The keys that a token attends to at a context; or those that several read together, if each selects its own.
  [[nodiscard]] double keys(double context, double tokens = 1) const;
  /// The keys that a token's index scans.
  [[nodiscard]] double scanned(double context) const;
  /// The sums of those two over a prompt, each token of which sees the ones before it.
  [[nodiscard]] double keys_of_prompt(double tokens) const;
  [[nodiscard]] double scanned_of_prompt(double tokens) const;

  /// The values that are cached for a key.
  [[nodiscard]] double entry_values() const;
  /// The widths of a query and of an output in the core, when it works on the cache as that is stored. Latent
  /// attention then has its heads' matrices absorbed into the query and the output.
  [[nodiscard]] double core_key_width() const;
  [[nodiscard]] double core_value_width() const;
  /// Of one request's recurrent state.
  [[nodiscard]] double state_values() const { return kind == Kind::kLinear ? heads * key_width * value_width : 0; }
};

/// The width of an index's heads, in every model so far.
inline constexpr double kIndexWidth = 128;

}  // namespace moecarlo
