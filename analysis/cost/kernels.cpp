#include "analysis/cost/kernels.hpp"

namespace moecarlo {
namespace {

double core_widths(const AttentionBlock& block) { return block.core_key_width() + block.core_value_width(); }

AttentionWork state_work(const AttentionBlock& block, const RequestStep& request) {
  // Each token of a prompt is compared with the state, updates it, and reads it. No measurement tests this term.
  constexpr double kProducts = 3;
  return {
      .cache_bytes = kReadAndWrite * kStateValueBytes * block.state_values(),
      .prompt_flops = request.decoding ? 0 : kProducts * kFlopsPerWeight * request.fresh * block.state_values()};
}

/// The decode kernel scores each token against the whole context, and masks the few keys that lie ahead of it.
AttentionWork decode_work(const AttentionBlock& block, double entry_bytes, const RequestStep& request) {
  const double keys = block.keys(request.cached + request.fresh);
  const double queries = request.fresh * block.heads;
  // A request's tokens share one read of its cache, unless each selects keys of its own.
  const double reads = block.selected > 0 ? request.fresh : 1;
  return {.cache_bytes = reads * keys * entry_bytes,
          .query_bytes = kActivationBytes * queries * core_widths(block),
          .decode_flops = kFlopsPerWeight * queries * keys * core_widths(block)};
}

/// One head's multiply-adds for `pairs` of a query and a key, in latent attention that selects no keys.
///
/// Among fresh tokens the heads are expanded anyway, and are narrow. A cached entry must first be expanded again,
/// or else be scored as it is stored, which is several times as wide. A chunk takes whichever is less work.
double latent_products(const AttentionBlock& block, const RequestStep& request, double pairs) {
  const double narrow = block.key_width + block.rope_width + block.value_width;
  const double fresh_pairs = block.keys_of_prompt(request.fresh);
  const double cached_pairs = pairs - fresh_pairs;
  const double expanding = block.keys(request.cached) * block.kv_rank * (block.key_width + block.value_width);
  return fresh_pairs * narrow + std::min(cached_pairs * narrow + expanding, cached_pairs * core_widths(block));
}

/// The prompt kernel skips the keys that lie ahead of a token, and has the fresh ones at hand.
AttentionWork prompt_work(const AttentionBlock& block, double entry_bytes, const RequestStep& request) {
  const double pairs = block.keys_of_prompt(request.cached + request.fresh) - block.keys_of_prompt(request.cached);
  // Tokens that each select their own keys cannot share an expansion.
  const bool expands = block.kind == AttentionBlock::Kind::kLatent && block.selected == 0;
  const double products = expands ? latent_products(block, request, pairs) : pairs * core_widths(block);
  return {.cache_bytes = block.keys(request.cached, request.fresh) * entry_bytes,
          .prompt_flops = kFlopsPerWeight * block.heads * products};
}

Work index_work(const AttentionBlock& block, const CacheFormat& cache, const RequestStep& request) {
  const double context = request.cached + request.fresh;
  const double pairs = request.decoding
                           ? request.fresh * block.scanned(context)
                           : block.scanned_of_prompt(context) - block.scanned_of_prompt(request.cached);
  return {cache.index_key_bytes * block.scanned(context),
          kFlopsPerWeight * kIndexWidth * block.index_heads * pairs};
}

}  // namespace

void AttentionWork::add(const AttentionWork& other, double count) {
  cache_bytes += count * other.cache_bytes;
  query_bytes += count * other.query_bytes;
  decode_flops += count * other.decode_flops;
  prompt_flops += count * other.prompt_flops;
  index.bytes += count * other.index.bytes;
  index.flops += count * other.index.flops;
}

AttentionWork attention_work(const AttentionBlock& block, const CacheFormat& cache, const RequestStep& request) {
  if (block.kind == AttentionBlock::Kind::kLinear) return state_work(block, request);
  const double entry_bytes = block.entry_values() * cache.bytes;
  AttentionWork work =
      request.decoding ? decode_work(block, entry_bytes, request) : prompt_work(block, entry_bytes, request);
  if (block.index_heads > 0) work.index = index_work(block, cache, request);
  return work;
}

}  // namespace moecarlo
