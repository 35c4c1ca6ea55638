#include "io/traffic/pollution.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include "io/formats/text/words.hpp"
#include "sim/error.hpp"

namespace moecarlo {
namespace {

/// Real text never repeats its picks in every layer for this many tokens in a row.
constexpr int64_t kLeastIdenticalTokens = 16;
constexpr std::string_view kCleanAdvice = "traffic_clean = true (--traffic-clean true)";

double total_of(std::span<const double> counts) { return std::accumulate(counts.begin(), counts.end(), 0.0); }

void warn(LoadedTraffic& loaded, std::string code, std::string text) {
  loaded.warnings.push_back({Note::Kind::kWarning, std::move(code), std::move(text)});
}

/// The trace with only the tokens and experts that are kept. A request ends where a token is dropped.
template <class KeepsToken>
void rebuild_trace(Traffic& traffic, int experts, const KeepsToken& keeps) {
  Trace trace{.ids = {}, .id_bytes = traffic.trace.id_bytes, .tokens = 0, .request_starts = {}};
  auto bytes = std::make_shared<std::vector<uint8_t>>();
  std::vector<double> counts(static_cast<size_t>(traffic.layers) * experts);
  const size_t picks = static_cast<size_t>(traffic.layers) * traffic.top_k;
  for (int64_t token = 0; token < traffic.trace.tokens; ++token) {
    if (!keeps(token)) continue;
    if (std::ranges::binary_search(traffic.trace.request_starts, token) || !keeps(token - 1))
      trace.request_starts.push_back(trace.tokens);
    for (size_t at = 0; at < picks; ++at) {
      const int layer = static_cast<int>(at / traffic.top_k);
      const int expert = traffic.pick(token, layer, static_cast<int>(at % traffic.top_k));
      if (expert >= experts) continue;
      const uint8_t* id = traffic.trace.ids.get() + (token * picks + at) * trace.id_bytes;
      bytes->insert(bytes->end(), id, id + trace.id_bytes);
      ++counts[static_cast<size_t>(layer) * experts + expert];
    }
    ++trace.tokens;
  }
  trace.request_starts.push_back(trace.tokens);
  trace.ids = std::shared_ptr<const uint8_t>(bytes, bytes->data());
  traffic.trace = std::move(trace);
  traffic.counts = std::move(counts);
}

/// Warm-up and padding tokens are all alike, so they all pick alike.
void check_identical_tokens(Traffic& traffic, bool clean, LoadedTraffic& loaded) {
  const Trace& trace = traffic.trace;
  const size_t token_bytes = static_cast<size_t>(traffic.layers) * traffic.top_k * trace.id_bytes;
  const auto ids_of = [&](int64_t token) { return std::span(trace.ids.get() + token * token_bytes, token_bytes); };
  std::vector<bool> repeated(trace.tokens);
  int64_t longest = 0;
  for (int64_t first = 0, end = 0; first < trace.tokens; first = end) {
    while (end < trace.tokens && std::ranges::equal(ids_of(end), ids_of(first))) ++end;
    longest = std::max(longest, end - first);
    if (end - first >= kLeastIdenticalTokens) std::fill(repeated.begin() + first, repeated.begin() + end, true);
  }
  const int64_t count = std::ranges::count(repeated, true);
  if (count == 0 || traffic.top_k == traffic.experts) return;
  if (!clean) {
    return warn(loaded, "identical_tokens",
                fmt::format("{} of its {} tokens are in runs of identical picks, the longest of {} in a row, as "
                            "warm-up and padding are; {} drops them",
                            count, trace.tokens, longest, kCleanAdvice));
  }
  if (count == trace.tokens)
    refuse("all its tokens are in runs of identical picks, as warm-up is; record real requests");
  rebuild_trace(traffic, traffic.experts, [&](int64_t token) { return !repeated[token]; });
  loaded.notices.push_back(fmt::format("dropped {} in runs of identical picks", counted(count, "token")));
}

/// Whether every token of the step picked the same experts.
bool is_dummy_step(const Traffic& traffic, std::span<const int32_t> step) {
  for (size_t first = 0; first < step.size(); first += traffic.experts) {
    const auto row = step.subspan(first, traffic.experts);
    const int32_t tokens = std::ranges::max(row);
    const int64_t picked = std::ranges::count(row, tokens);
    const int64_t unused = std::ranges::count(row, 0);
    const bool is_one_token = traffic.top_k > 0 ? picked == traffic.top_k && unused > 0 : picked <= unused;
    if (tokens < kLeastIdenticalTokens || picked + unused != traffic.experts || !is_one_token) return false;
  }
  return true;
}

void check_dummy_steps(Traffic& traffic, bool clean, LoadedTraffic& loaded) {
  const size_t cells = traffic.counts.size();
  const int64_t steps = traffic.series_steps();
  int64_t dummies = 0;
  for (int64_t number = 0; number < steps; ++number) {
    const auto step = std::span(traffic.series).subspan(number * cells, cells);
    const bool is_dummy = is_dummy_step(traffic, step);
    if (clean && is_dummy) std::ranges::transform(traffic.counts, step, traffic.counts.begin(), std::minus<>());
    if (clean && !is_dummy && dummies > 0) std::ranges::copy(step, step.data() - dummies * cells);
    dummies += is_dummy ? 1 : 0;
  }
  if (dummies == 0) return;
  if (!clean) {
    return warn(
        loaded, "dummy_steps",
        fmt::format("in {} of its {} steps every token picks alike, as in warm-up and dummy steps; {} drops them",
                    dummies, steps, kCleanAdvice));
  }
  if (dummies == steps) refuse("in all its steps every token picks alike, as in warm-up; record real requests");
  traffic.series.resize((steps - dummies) * cells);
  loaded.notices.push_back(fmt::format("dropped {} in which every token picks alike", counted(dummies, "step")));
}

void check_one_rank(const Traffic& traffic, LoadedTraffic& loaded) {
  constexpr double kVisitsThatReachAll = 10;
  int lowest = traffic.experts;
  int highest = 0;
  for (size_t cell = 0; cell < traffic.counts.size(); ++cell) {
    if (traffic.counts[cell] == 0) continue;
    lowest = std::min(lowest, static_cast<int>(cell % traffic.experts));
    highest = std::max(highest, static_cast<int>(cell % traffic.experts));
  }
  if (2 * (highest - lowest + 1) > traffic.experts ||
      total_of(traffic.counts) < kVisitsThatReachAll * traffic.experts)
    return;
  warn(loaded, "one_rank",
       fmt::format("only experts {}-{} of {} have counts, in every layer, as in one rank's share of a dump; give "
                   "the folder with every rank's file",
                   lowest, highest, traffic.experts));
}

void check_common_factor(Traffic& traffic, bool clean, LoadedTraffic& loaded) {
  // n different counts share a factor by chance about once in 2^n.
  constexpr size_t kValuesThatProve = 12;
  constexpr size_t kCountsThatProveRounding = 32;
  constexpr int64_t kSglangRounding = 128;
  constexpr double kLargestExact = 0x1p53;
  int64_t factor = 0;
  std::set<double> values;
  for (const double count : traffic.counts) {
    if (count != std::floor(count) || count > kLargestExact) return;
    factor = std::gcd(factor, static_cast<int64_t>(count));
    if (factor == 1) return;
    if (count > 0 && values.size() < kValuesThatProve) values.insert(count);
  }
  // N like steps give totals that are multiples of N, whereas an engine's factor is in every step.
  for (const int32_t count : traffic.series) {
    factor = std::gcd(factor, int64_t{count});
    if (factor == 1) return;
  }
  if (factor % kSglangRounding == 0 && values.size() > 1 && traffic.counts.size() >= kCountsThatProveRounding) {
    return warn(loaded, "rounded_counts",
                "every count is a multiple of 128, as when SGLang's stat_approx rounds counts up, which flattens "
                "the skew and overstates the tokens; record with stat");
  }
  if (values.size() < kValuesThatProve) return;
  if (!clean) {
    return warn(loaded, "multiplied_counts",
                fmt::format("every count is a multiple of {}, as when each of SGLang's tensor-parallel ranks "
                            "counts the same tokens; the "
                            "shares hold, but the tokens are overstated, and {} divides them",
                            factor, kCleanAdvice));
  }
  for (double& count : traffic.counts) count /= static_cast<double>(factor);
  for (int32_t& count : traffic.series) count = static_cast<int32_t>(count / factor);
  loaded.notices.push_back(fmt::format("divided every count by {}", factor));
}

/// Layers have routers of their own, so no one expert leads in all of them.
void check_padding_as_zero(const Traffic& traffic, LoadedTraffic& loaded) {
  constexpr int kLeastLayers = 3;
  constexpr int kLeastExperts = 16;
  constexpr double kLead = 1.5;
  if (traffic.layers < kLeastLayers || traffic.experts < kLeastExperts) return;
  for (int layer = 0; layer < traffic.layers; ++layer) {
    const auto counts = traffic.counts_of(layer);
    if (counts[0] < kLead * std::ranges::max(counts.subspan(1))) return;
  }
  warn(loaded, "padding_as_expert_0",
       "expert 0 is far the hottest in every layer, as when SGLang on AMD counts padding as expert 0; record "
       "without padded batches");
}

/// In the median layer of public dumps, the hottest expert takes over 0.8 of random tokens, and 0.6 to 0.7 of text.
void check_random_tokens(const Traffic& traffic, LoadedTraffic& loaded) {
  constexpr double kMostOfText = 0.75;
  constexpr int kLeastExpertsPerPick = 8;
  if (traffic.top_k == 0 || traffic.experts < kLeastExpertsPerPick * traffic.top_k) return;
  int lopsided = 0;
  for (int layer = 0; layer < traffic.layers; ++layer) {
    const auto counts = traffic.counts_of(layer);
    lopsided += std::ranges::max(counts) * traffic.top_k > kMostOfText * total_of(counts) ? 1 : 0;
  }
  if (2 * lopsided <= traffic.layers) return;
  warn(loaded, "random_tokens",
       fmt::format("in {} of {} one expert takes over {:.0f}% of the tokens, as in a benchmark of random tokens; "
                   "real requests route more evenly",
                   lopsided, counted(traffic.layers, "layer"), 100 * kMostOfText));
}

}  // namespace

bool has_shared_expert(const Traffic& traffic, int routed_picks) {
  for (int layer = 0; layer < traffic.layers; ++layer) {
    const auto counts = traffic.counts_of(layer);
    const double picks = total_of(counts) / counts.back();
    const bool is_whole = picks >= 2 && picks < traffic.experts && picks == std::floor(picks);
    if (!is_whole || counts.back() < std::ranges::max(counts) || (routed_picks > 0 && picks != routed_picks + 1))
      return false;
  }
  return true;
}

void drop_shared_expert(Traffic& traffic, LoadedTraffic& loaded) {
  const int experts = traffic.experts - 1;
  const auto drop_last = [&](auto& cells) {
    size_t kept = 0;
    for (size_t cell = 0; cell < cells.size(); ++cell) {
      if (std::cmp_not_equal(cell % traffic.experts, experts)) cells[kept++] = cells[cell];
    }
    cells.resize(kept);
  };
  if (traffic.trace.tokens > 0) {
    rebuild_trace(traffic, experts, [](int64_t /*token*/) { return true; });
    --traffic.top_k;
  } else {
    drop_last(traffic.counts);
    drop_last(traffic.series);
  }
  traffic.experts = experts;
  loaded.notices.push_back(
      fmt::format("dropped expert {}, which every token picks, as a fused shared expert", experts));
}

void check_pollution(Traffic& traffic, const TrafficHints& hints, LoadedTraffic& loaded) {
  const size_t warnings = loaded.warnings.size();
  const bool is_trace = traffic.trace.tokens > 0;
  if (hints.experts == 0 && traffic.counts_of(0).back() >= kLeastIdenticalTokens &&
      (traffic.top_k > 0 || traffic.layers > 1) && has_shared_expert(traffic, traffic.top_k - (is_trace ? 1 : 0))) {
    if (hints.clean) {
      drop_shared_expert(traffic, loaded);
    } else {
      warn(loaded, "shared_expert",
           fmt::format("every token picks expert {}, as if a shared expert were fused into the exchange; experts = "
                       "{} or {} drops it",
                       traffic.experts - 1, traffic.experts - 1, kCleanAdvice));
    }
  }
  if (is_trace) check_identical_tokens(traffic, hints.clean, loaded);
  check_dummy_steps(traffic, hints.clean, loaded);
  check_one_rank(traffic, loaded);
  check_padding_as_zero(traffic, loaded);
  // Any of the signs above would explain a hot expert.
  if (loaded.warnings.size() == warnings && loaded.requests != 1) check_random_tokens(traffic, loaded);
  if (!is_trace) check_common_factor(traffic, hints.clean, loaded);
}

}  // namespace moecarlo
