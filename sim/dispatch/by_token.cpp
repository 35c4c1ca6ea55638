#include "sim/dispatch/by_token.hpp"

#include "sim/simd/kernels.hpp"

namespace moecarlo {

TokenDispatcher::TokenDispatcher(const DispatchRule& rule, const SlotLayout& layout, StreamKey deal)
    : rule_(&rule), layout_(&layout) {
  if (rule.by_source == nullptr) return;
  start_.resize(layout.experts());
  std::vector<int32_t> copy(layout.cluster.gpus);
  for (const int32_t expert : layout.replicated) {
    const auto slots = layout.copies_of(expert);
    Stream stream(deal.then(expert));
    rule.by_source(layout.cluster, slots, copy);
    deal_copies(rule, static_cast<int>(slots.size()), stream, copy);
    start_[expert] = static_cast<int32_t>(rows_.size());
    for (const int32_t chosen : copy)
      rows_.push_back(chosen == kNoCopy ? expert : layout.first_row(expert) + chosen);
  }
}

int32_t TokenDispatcher::row_for(int expert, int gpu, int token) const {
  const size_t copies = layout_->copies_of(expert).size();
  if (copies == 1) return expert;
  if (rule_->turn == nullptr) return rows_[start_[expert] + gpu];
  return layout_->first_row(expert) + static_cast<int32_t>(rule_->turn(gpu, token) % copies);
}

void TokenDispatcher::add(int gpu, std::span<const Counts> counts, int first, int lanes, Counts* rows) const {
  for (int expert = 0; expert < layout_->experts(); ++expert) {
    Counts& row = rows[row_for(expert, gpu, 0)];
    for (int lane = 0; lane < lanes; ++lane) row[first + lane] += counts[expert][lane];
  }
}

void TokenDispatcher::add(const TokenRun& run, int top_k, std::span<int32_t> visits) const {
  const int experts = layout_->experts();  // picks beyond these are of experts that cost nothing
  int token = run.first_token;
  for (size_t at = 0; at < run.picks.size(); at += top_k, ++token) {
    for (const int32_t expert : run.picks.subspan(at, top_k)) {
      if (expert < experts) ++visits[row_for(expert, run.gpu, token)];
    }
  }
}

void TokenDispatcher::finish(LaneStreams& streams, Counts* rows) const {
  if (!rule_->goes_by_node || rule_->deals()) return;
  for (const int32_t expert : layout_->replicated) {
    add_randomly(streams, rows[expert], rows[expert][0],
                 {rows + layout_->first_row(expert), layout_->copies_of(expert).size()});
  }
}

}  // namespace moecarlo
