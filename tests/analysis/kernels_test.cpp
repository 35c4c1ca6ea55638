#include <doctest/doctest.h>

#include "sim/stream.hpp"
#include "tests/support/small_model.hpp"

namespace moecarlo::test {
namespace {

using Kind = AttentionBlock::Kind;

/// Entries of 16 + 2 values. A head is 4 + 2 + 4 = 10 wide once it is expanded, and 18 + 16 = 34 as it is stored.
constexpr AttentionBlock kLatent{
    .kind = Kind::kLatent, .heads = 2, .key_width = 4, .value_width = 4, .rope_width = 2, .kv_rank = 16};

AttentionWork prompt(const AttentionBlock& block, double cached, double fresh) {
  return attention_work(block, kCacheFormats[0], {cached, fresh, false});
}

AttentionWork decode(const AttentionBlock& block, double cached, double fresh) {
  return attention_work(block, kCacheFormats[0], {cached, fresh, true});
}

AttentionBlock with(AttentionBlock block, double AttentionBlock::*size, double value) {
  block.*size = value;
  return block;
}

}  // namespace

TEST_CASE("a product reads its weights once, and each token's input and output") {
  const Work work = product_work({.in = 8, .out = 16, .format = kFp8}, 3);
  CHECK(work.bytes == 128 + 3 * (8 + 16) * 2);
  CHECK(work.flops == 3 * 128 * 2);
}

TEST_CASE("verified tokens share one read of the cache, unless each selects its keys") {
  const AttentionWork shared = decode(kSmallBlock, 97, 3);
  CHECK(shared.cache_bytes == 100 * 16);
  CHECK(shared.query_bytes == 3 * 2 * 8 * 2);
  CHECK(shared.decode_flops == 3 * 100 * 32);
  const AttentionWork selecting = decode(with(kSmallBlock, &AttentionBlock::selected, 20), 97, 3);
  CHECK(selecting.cache_bytes == 3 * 20 * 16);
  CHECK(selecting.decode_flops == 3 * 20 * 32);
}

TEST_CASE("a prompt's tokens see half of it, and a chunk's see all that is cached too") {
  CHECK(prompt(kSmallBlock, 0, 100).prompt_flops == 100 * 50 * 32);
  CHECK(prompt(kSmallBlock, 0, 100).cache_bytes == 0);
  CHECK(prompt(kSmallBlock, 30720, 2048).prompt_flops == 2048.0 * 31744 * 32);
  CHECK(prompt(kSmallBlock, 30720, 2048).cache_bytes == 30720 * 16);
}

TEST_CASE("a window of w gives a prompt of n the mean of w - w^2 / 2n keys") {
  const AttentionBlock sliding = with(kSmallBlock, &AttentionBlock::window, 40);
  CHECK(prompt(sliding, 0, 100).prompt_flops == 100 * (40 - 8) * 32);
  CHECK(prompt(sliding, 0, 30).prompt_flops == 30 * 15 * 32);
  CHECK(prompt(sliding, 500, 10).prompt_flops == 10 * 40 * 32);
  CHECK(prompt(sliding, 500, 10).cache_bytes == 40 * 16);
}

TEST_CASE(
    "latent attention expands its cached entries for a long chunk, and scores them as stored for a short one") {
  constexpr double kFlopsOfWidth = 2 * 2;  // two heads, and a multiply and an add
  CHECK(prompt(kLatent, 0, 20).prompt_flops == kFlopsOfWidth * 200 * 10);
  CHECK(prompt(kLatent, 100, 20).prompt_flops == kFlopsOfWidth * ((200 + 2000) * 10 + 100 * 16 * 8));
  CHECK(prompt(kLatent, 100, 2).prompt_flops == kFlopsOfWidth * (2 * 10 + 200 * 34));
  CHECK(prompt(kLatent, 100, 2).cache_bytes == 100 * 18 * 2);
  CHECK(decode(kLatent, 99, 1).decode_flops == kFlopsOfWidth * 100 * 34);
}

TEST_CASE("sparse latent attention runs at the stored width, and its index scans the whole context") {
  const AttentionBlock sparse = with(with(kLatent, &AttentionBlock::selected, 10), &AttentionBlock::index_heads, 3);
  const AttentionWork work = prompt(sparse, 0, 20);
  CHECK(work.prompt_flops == 2 * 2 * (10 * 5 + 10 * 10) * 34);
  CHECK(work.index.flops == 2 * 3 * 128 * 200);
  CHECK(work.index.bytes == 20 * 132);
  CHECK(decode(sparse, 19, 1).index.flops == 2 * 3 * 128 * 20);
}

TEST_CASE("a recurrent state is read and written once, whatever the context") {
  const AttentionBlock linear{.kind = Kind::kLinear, .heads = 2, .kv_heads = 1, .key_width = 4, .value_width = 4};
  CHECK(decode(linear, 1000, 1).cache_bytes == 2 * 32 * 4);
  CHECK(prompt(linear, 1000, 10).cache_bytes == 2 * 32 * 4);
  CHECK(prompt(linear, 1000, 10).prompt_flops == 10 * 3 * 32 * 2);
}

TEST_CASE("a prompt's keys are those of its tokens counted one by one, and its chunks add up to it") {
  const AttentionBlock compressed{.kind = Kind::kCompressed, .heads = 2, .key_width = 4, .window = 7, .ratio = 4};
  const AttentionBlock indexed =
      with(with(compressed, &AttentionBlock::index_heads, 1), &AttentionBlock::index_scan, 30);
  Stream stream(StreamKey{19});
  for (const AttentionBlock& block :
       {kSmallBlock, with(kSmallBlock, &AttentionBlock::window, 50), with(kLatent, &AttentionBlock::selected, 33),
        compressed, with(indexed, &AttentionBlock::selected, 9)}) {
    for (int trial = 0; trial < 20; ++trial) {
      const int tokens = 1 + stream.below(300);
      double keys = 0;
      for (int token = 0; token < tokens; ++token) keys += block.keys(token + 0.5);
      CHECK(block.keys_of_prompt(tokens) == doctest::Approx(keys));
      AttentionWork chunks;
      for (int done = 0, chunk = 0; done < tokens; done += chunk) {
        chunk = 1 + stream.below(tokens - done);
        chunks.add(prompt(block, done, chunk), 1);
      }
      CHECK(chunks.prompt_flops == doctest::Approx(prompt(block, 0, tokens).prompt_flops));
      CHECK(chunks.index.flops == doctest::Approx(prompt(block, 0, tokens).index.flops));
    }
  }
}

}  // namespace moecarlo::test
