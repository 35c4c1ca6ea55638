#include "sim/routing/traffic.hpp"

#include <algorithm>

namespace moecarlo {

Runs::Runs(const Trace& trace, int length) : trace_(&trace), before_{0} {
  for (size_t request = 1; request < trace.request_starts.size(); ++request) {
    const int64_t tokens = trace.request_starts[request] - trace.request_starts[request - 1];
    before_.push_back(before_.back() + std::max<int64_t>(0, tokens - length + 1));
  }
}

int64_t Runs::start(int64_t run) const {
  const auto request = std::upper_bound(before_.begin(), before_.end(), run) - before_.begin() - 1;
  return trace_->request_starts[request] + run - before_[request];
}

}  // namespace moecarlo
