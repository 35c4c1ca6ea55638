#include "analysis/cost/rank_load.hpp"

namespace moecarlo {

namespace {

/// Every view is of a request's last tokens. Those that see none of this request have no value.
ByView<std::optional<double>> tokens_by_view(const Shapes& shapes, double fresh, bool decoding) {
  ByView<std::optional<double>> tokens;
  tokens[View::kFresh] = fresh;
  tokens[View::kSampled] = decoding ? fresh : 1;
  if (shapes.tail_tokens > 0) tokens[View::kTail] = std::min<double>(fresh, shapes.tail_tokens);
  if (decoding) {
    tokens[View::kVerified] = fresh;
    tokens[View::kLast] = 1;
    tokens[View::kDrafted] = shapes.drafts_in_passes() ? 1 : fresh - 1;
  }
  return tokens;
}

void count_in(ByView<TokenCount>& seen, const ByView<std::optional<double>>& tokens, double count) {
  for (const View view : Calls::kViews) {
    if (const auto& own = tokens[view])
      seen[view] = {seen[view].requests + count, seen[view].tokens + count * *own};
  }
}

}  // namespace

void RankLoad::pad(const Shapes& shapes, double count) {
  count_in(seen, tokens_by_view(shapes, shapes.speculation.verified_tokens, true), count);
}

void RankLoad::clear() {
  seen = {};
  std::ranges::fill(attention, AttentionWork{});
}

void RankLoad::add(const Shapes& shapes, double cached, double fresh, double count) {
  const bool decoding = fresh <= shapes.speculation.verified_tokens;
  const auto tokens = tokens_by_view(shapes, fresh, decoding);
  count_in(seen, tokens, count);
  if (!shapes.backbone) return;
  for (size_t i = 0; i < attention.size(); ++i) {
    const AttentionCalls& layers = shapes.attention[i];
    if (const auto& own = tokens[layers.view])
      attention[i].add(
          attention_work(layers.block, shapes.backbone->cache, {cached + (fresh - *own), *own, decoding}), count);
  }
}

TokenCount RankLoad::larger_part(View view, int passes) const {
  const TokenCount& whole = seen[view];
  const double requests = std::ceil(whole.requests / passes);
  const double most_tokens = std::ceil(std::round(seen[View::kFresh].tokens) / passes);
  return {requests, std::min(most_tokens, std::ceil(std::round(whole.tokens) * requests / whole.requests))};
}

}  // namespace moecarlo
