#include "sim/dispatch/by_token.hpp"

namespace moecarlo {

TokenDispatcher::TokenDispatcher(const DispatchRule& rule, const Layout& layout) : rule_(&rule), layout_(&layout) {
  if (rule.by_source == nullptr) return;
  std::vector<int32_t> copy(layout.cluster.gpus);
  for (int expert = 0; expert < layout.experts(); ++expert) {
    const auto slots = layout.copies_of(expert);
    start_.push_back(static_cast<int32_t>(slots_.size()));
    if (slots.size() == 1) {
      slots_.push_back(slots[0]);
      continue;
    }
    rule.by_source(layout.cluster, expert, slots, copy);
    for (const int32_t chosen : copy) slots_.push_back(slots[chosen]);
  }
  start_.push_back(static_cast<int32_t>(slots_.size()));
}

void TokenDispatcher::add(int gpu, std::span<const Counts> counts, Counts* slot_rows) const {
  for (int expert = 0; expert < layout_->experts(); ++expert)
    add_row(slot_rows[slot_for(expert, gpu)], counts[expert]);
}

void TokenDispatcher::add(const TokenRun& run, int top_k, std::span<int32_t> slot_visits) const {
  const int experts = layout_->experts();  // picks beyond these are of experts that cost nothing
  if (rule_->by_source != nullptr) {
    for (const int32_t expert : run.picks) {
      if (expert < experts) ++slot_visits[slot_for(expert, run.gpu)];
    }
    return;
  }
  const int32_t* first = layout_->first_copy.data();
  int token = run.first_token;
  for (size_t at = 0; at < run.picks.size(); at += top_k) {
    const uint64_t turn = rule_->turn(run.gpu, token++);
    for (const int32_t expert : run.picks.subspan(at, top_k)) {
      if (expert < experts)
        ++slot_visits[layout_->copies[first[expert] + turn % (first[expert + 1] - first[expert])]];
    }
  }
}

}  // namespace moecarlo
