#pragma once

#include "analysis/cost/shapes.hpp"

// The bytes that kernels move, and the arithmetic that they do. The step model turns those into time.
namespace moecarlo {

struct Work {
  double bytes = 0;
  double flops = 0;
};

/// Multiplying tokens by a matrix reads its weights and their inputs, and writes their outputs.
inline Work product_work(const Matrices& matrix, double tokens) {
  const double weights = matrix.in * matrix.out;
  return {weights * matrix.format.bytes() + kActivationBytes * tokens * (matrix.in + matrix.out),
          kFlopsPerWeight * tokens * weights};
}

/// A request's part in a step. Decode, a prompt, a chunk and a prefix hit differ only in these.
struct RequestStep {
  double cached = 0;      ///< its tokens that are in the cache already
  double fresh = 0;       ///< those that the step works on
  bool decoding = false;  ///< they are few enough for the engine's decode kernel
};

/// What attention does in one layer, apart from its projections. Each figure adds up over requests.
struct AttentionWork {
  double cache_bytes = 0;   ///< keys and values read, or a recurrent state read and written
  double query_bytes = 0;   ///< queries in and outputs out, in the decode kernel
  double decode_flops = 0;  ///< which may run in FP8
  double prompt_flops = 0;  ///< which run in BF16
  Work index = {};

  void add(const AttentionWork& other, double count);
};
AttentionWork attention_work(const AttentionBlock& block, const CacheFormat& cache, const RequestStep& request);

inline constexpr double kReadAndWrite = 2;

/// Of a norm, a top-k or an activation, for each token.
inline double small_kernel_bytes(const Backbone& backbone) {
  return kReadAndWrite * kActivationBytes * backbone.width;
}

/// Of sampling a token, which works on logits in FP32.
inline double sampling_bytes(const Backbone& backbone) {
  constexpr double kLogitBytes = 4;
  return kReadAndWrite * kLogitBytes * backbone.vocabulary;
}

}  // namespace moecarlo
