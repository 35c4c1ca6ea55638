#include "sim/routing/routing.hpp"

#include <algorithm>
#include <boost/random/normal_distribution.hpp>
#include <cmath>

namespace moecarlo {
namespace {

std::vector<double> zipf(int experts, double skew, Stream& stream) {
  std::vector<double> loads(experts);
  for (int rank = 0; rank < experts; ++rank) {
    loads[rank] = std::pow(rank + 1, -skew);
    std::swap(loads[rank], loads[stream.below(rank + 1)]);
  }
  return loads;
}

std::vector<double> lognormal(int experts, double skew, Stream& stream) {
  boost::random::normal_distribution<double> normal;
  std::vector<double> loads(experts);
  for (double& load : loads) load = std::exp(skew * normal(stream));
  return loads;
}

constexpr std::array<RoutingModel, 7> kModels{{
    {"balanced", Source::kEven},
    {"uniform", Source::kSynthetic},
    {"uniform_slots", Source::kSlots},
    {"zipf", Source::kSynthetic, zipf},
    {"lognormal", Source::kSynthetic, lognormal},
    {"measured", Source::kMeasured},
    {"replay", Source::kReplay},
}};

}  // namespace

std::span<const RoutingModel> routing_models() { return kModels; }

std::vector<double> capped_popularity(std::span<const double> loads, int top_k) {
  std::vector<double> popularity(loads.size());
  for (int capped = 0, before = -1; capped > before;) {
    double rest = 0;
    for (size_t e = 0; e < loads.size(); ++e) rest += popularity[e] < 1 ? loads[e] : 0;
    const double scale = rest > 0 ? std::max(0, top_k - capped) / rest : 0;
    before = capped;
    for (size_t e = 0; e < loads.size(); ++e) {
      if (popularity[e] >= 1) continue;
      popularity[e] = std::min(1.0, scale * loads[e]);
      capped += popularity[e] >= 1 ? 1 : 0;
    }
  }
  return popularity;
}

}  // namespace moecarlo
