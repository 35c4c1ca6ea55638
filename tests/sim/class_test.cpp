#include <doctest/doctest.h>

#include <Eigen/Core>
#include <numeric>

#include "sim/dispatch/by_class.hpp"
#include "sim/placement/placement.hpp"
#include "sim/routing/fit.hpp"
#include "tests/support/enumeration.hpp"

namespace moecarlo::test {
namespace {

constexpr std::array<std::string_view, 5> kRulesByOrigin{"deepseek", "vllm", "ascend", "sglang_static",
                                                         "sglang_dynamic"};

struct Setting {
  Weights weights;
  Demand demand;
  SlotLayout layout;
};

/// Where a visit goes, with its probability.
Distribution enumerate_visit(const TokenDispatcher& dispatcher, int expert, int gpu, int token) {
  const SlotLayout& layout = dispatcher.layout();
  const auto copies = layout.copies_of(expert);
  const int32_t row = dispatcher.row_for(expert, gpu, token);
  Distribution visit;
  for (const int32_t slot : copies) {
    Tally tally(layout.cluster.slots);
    tally[slot] = 1;
    if (row == expert) visit[tally] = 1.0 / static_cast<double>(copies.size());
    if (row != expert && layout.slot_rows[slot] == row) visit[tally] = 1;
  }
  return visit;
}

/// The slots' visits from the tokens `first` to before `end` of a GPU, if they all pick alike.
Distribution enumerate_alike(const Setting& setting, const TokenDispatcher& dispatcher, int gpu, int first,
                             int end) {
  Distribution all;
  for (const auto& [picks, chance] : enumerate_token(setting.weights)) {
    Distribution visits{{Tally(setting.layout.cluster.slots), chance}};
    for (int expert = 0; expert < setting.layout.experts(); ++expert) {
      for (int token = first; token < end && picks[expert] == 1; ++token)
        visits = add(visits, enumerate_visit(dispatcher, expert, gpu, token));
    }
    for (const auto& [tally, probability] : visits) all[tally] += probability;
  }
  return all;
}

Distribution enumerate_slots(const Setting& setting, const TokenDispatcher& dispatcher) {
  const double correlation = setting.demand.request_correlation;
  Distribution step{{Tally(setting.layout.cluster.slots), 1.0}};
  for (int gpu = 0; gpu < setting.demand.gpus; ++gpu) {
    const Batch batch = setting.demand.batch_of(gpu);
    for (int request = 0, first = 0; request < batch.requests; first += batch.size_of(request++)) {
      const int end = first + batch.size_of(request);
      const Distribution alike = add(step, enumerate_alike(setting, dispatcher, gpu, first, end));
      for (int token = first; token < end; ++token)
        step = add(step, enumerate_alike(setting, dispatcher, gpu, token, token + 1));
      for (auto& [tally, probability] : step) probability *= 1 - correlation;
      for (const auto& [tally, probability] : alike) step[tally] += correlation * probability;
    }
  }
  return step;
}

/// Shows `use` the slots' visits of each step, drawn by classes or token by token.
void draw_slots(const Setting& setting, const TokenDispatcher& dispatcher, bool by_class, int blocks,
                const std::function<void(const Tally&)>& use) {
  const SlotLayout& layout = setting.layout;
  const auto classes = ClassSampler::make(setting.weights, setting.demand, dispatcher, false);
  const auto tokens = token_sampler(setting.weights, setting.demand);
  std::vector<int64_t> steps(kLanes);
  std::vector<Counts> rows;
  Tally tally(layout.cluster.slots);
  for (int block = 0; block < blocks; ++block) {
    std::iota(steps.begin(), steps.end(), block * kLanes);
    clear_rows(rows, layout.rows());
    if (by_class) classes.value().draw(nullptr, StreamKey{7}, steps, rows.data());
    for (int lane = 0; lane < kLanes && !by_class; ++lane) {
      std::vector<int32_t> visits(layout.rows());
      tokens->draw_tokens(StreamKey{8}, steps[lane],
                          [&](const TokenRun& run) { dispatcher.add(run, setting.weights.router.top_k, visits); });
      for (int row = 0; row < layout.rows(); ++row) rows[row][lane] = visits[row];
    }
    LaneStreams streams(StreamKey{by_class ? 9U : 10U}, steps);
    dispatcher.finish(streams, rows.data());
    for (int lane = 0; lane < kLanes; ++lane) {
      for (size_t slot = 0; slot < tally.size(); ++slot) tally[slot] = rows[layout.slot_rows[slot]][lane];
      use(tally);
    }
  }
}

double class_p_value(const Setting& drawn, const Setting& claimed, std::string_view rule, int blocks) {
  const TokenDispatcher dispatcher(find_named(dispatch_rules(), rule), drawn.layout, StreamKey{3});
  Distribution seen;
  draw_slots(drawn, dispatcher, true, blocks, [&](const Tally& tally) { ++seen[tally]; });
  return p_value_of(seen, enumerate_slots(claimed, dispatcher));
}

/// The largest gap, in standard errors, between the two samplers' means of slots' visits, and of GPUs' products of
/// deviations.
double largest_gap(const Setting& by_class, const Setting& by_token, std::string_view rule, int blocks) {
  const Cluster& cluster = by_class.layout.cluster;
  const TokenDispatcher dispatcher(find_named(dispatch_rules(), rule), by_class.layout, StreamKey{3});
  const auto moments = [&](const Setting& setting, bool classes) {
    Eigen::ArrayXXd values(blocks * kLanes, cluster.slots + 2 * cluster.gpus);
    Eigen::ArrayXXd gpus = Eigen::ArrayXXd::Zero(values.rows(), cluster.gpus);
    int step = 0;
    draw_slots(setting, dispatcher, classes, blocks, [&](const Tally& tally) {
      for (int slot = 0; slot < cluster.slots; ++slot)
        gpus(step, cluster.gpu_of(slot)) += values(step, slot) = tally[slot];
      ++step;
    });
    gpus.rowwise() -= gpus.colwise().mean().eval();
    for (int gpu = 0; gpu < cluster.gpus; ++gpu) {
      values.col(cluster.slots + 2 * gpu) = gpus.col(gpu).square();
      values.col(cluster.slots + 2 * gpu + 1) = gpus.col(gpu) * gpus.col((gpu + 1) % cluster.gpus);
    }
    const Eigen::ArrayXd mean = values.colwise().mean();
    const Eigen::ArrayXd variance = (values.rowwise() - mean.transpose()).square().colwise().mean() / step;
    return std::pair(mean, variance);
  };
  const auto [mean, variance] = moments(by_class, true);
  const auto [other_mean, other_variance] = moments(by_token, false);
  return ((mean - other_mean).abs() / (variance + other_variance + 1e-12).sqrt()).maxCoeff();
}

Setting full_size(const Router& router, const Demand& demand) {
  const auto popularity = lognormal_popularity(router, 1.0, 5);
  const Cluster cluster{demand.gpus, router.experts + 64, 4};
  return {fit_weights(router, popularity).value(), demand,
          SlotLayout(cluster, router.experts, place_eplb({router, cluster, popularity, {}}))};
}

}  // namespace

TEST_CASE("by classes, the joint distribution of slots' visits matches enumeration") {
  const SlotLayout two_and_three({3, 6, 1}, 3, {0, 1, 0, 2, 1, 0});
  const SlotLayout five({4, 8, 2}, 3, {0, 0, 1, 0, 0, 0, 2, 1});
  const SlotLayout grouped({3, 9, 1}, 6, {0, 4, 1, 4, 2, 0, 3, 4, 5});
  const std::vector<Setting> settings{
      {weights_of({3, 2}, {3, 1, 0.5}), {3, {2, 2}}, two_and_three},
      {weights_of({3, 1}, {3, 1, 0.5}), {3, {4, 4}}, two_and_three},
      {weights_of({3, 1}, {3, 1, 0.5}), {4, {2, 2}}, five},
      {weights_of({3, 2}, {INFINITY, 1, 0.5}), {4, {2, 1}, 0.4}, five},
      {weights_of({3, 1}, {3, 1, 0.5}), {3, {5, 2}, 0.5}, two_and_three},
      {weights_of({6, 3, 3, 2}, {3, 1, 0.5, 2, 4, 0.2}), {3, {1, 1}}, grouped},
      {weights_of({6, 2, 2, 1}, {3, 1, 0.5, 2, 4, 0.2}), {3, {2, 1}, 0.7}, grouped},
      {weights_of({4, 2}, {3, 1, 0.5, 2}), {3, {2, 2}}, two_and_three},  // the last expert costs nothing
  };
  for (size_t index = 0; index < settings.size(); ++index) {
    for (const std::string_view rule : kRulesByOrigin) {
      CAPTURE(index);
      CAPTURE(std::string(rule));
      CHECK(class_p_value(settings[index], settings[index], rule, 200 * kEffort) > kFalseAlarm);
    }
  }
}

TEST_CASE("that test rejects classes whose weight or correlation is a little off") {
  const SlotLayout layout({3, 6, 1}, 3, {0, 1, 0, 2, 1, 0});
  const Demand demand{3, {2, 1}, 0.4};
  const Setting truth{weights_of({3, 1}, {3, 1, 0.5}), demand, layout};
  for (const std::string_view rule : kRulesByOrigin) {
    CHECK(class_p_value({weights_of({3, 1}, {3, 1.04, 0.5}), truth.demand, layout}, truth, rule, 4000) <
          kFalseAlarm);
    CHECK(class_p_value({truth.weights, {3, {2, 1}, 0.42}, layout}, truth, rule, 4000) < kFalseAlarm);
  }
}

TEST_CASE("at full size, classes and tokens give the same means and covariances, and a biased twin does not") {
  // The largest of some 400 deviates.
  constexpr double kLimit = 6;
  const Setting plain = full_size({384, 6}, {16, {40, 40}});
  const Setting grouped = full_size({256, 8, 8, 4}, {16, {37, 8}, 0.24});
  for (const std::string_view rule : kRulesByOrigin) {
    CAPTURE(std::string(rule));
    CHECK(largest_gap(plain, plain, rule, 4 * kEffort) < kLimit);
    CHECK(largest_gap(grouped, grouped, rule, 4 * kEffort) < kLimit);
  }
  Setting twin = grouped;
  twin.demand.request_correlation = 0.5;
  CHECK(largest_gap(twin, grouped, "deepseek", 40) > kLimit);
  twin = plain;
  twin.weights.take[plain.layout.replicated.front()] *= 1.1;
  CHECK(largest_gap(twin, plain, "sglang_static", 40) > kLimit);
}

TEST_CASE("by classes, a step depends on neither its lane nor the instruction set") {
  const Setting setting = full_size({256, 8, 8, 4}, {16, {37, 8}, 0.24});
  const TokenDispatcher dispatcher(find_named(dispatch_rules(), "deepseek"), setting.layout, StreamKey{3});
  const auto sampler = ClassSampler::make(setting.weights, setting.demand, dispatcher, false).value();
  std::vector<int64_t> steps(kLanes);
  std::iota(steps.begin(), steps.end(), 0);
  std::vector<Counts> all(setting.layout.rows());
  sampler.draw(nullptr, StreamKey{1}, steps, all.data());
  for_each_target([&] {
    std::vector<Counts> some(all.size());
    sampler.draw(nullptr, StreamKey{1}, std::vector<int64_t>{63, 17}, some.data());
    CHECK(std::ranges::equal(some, all, [](auto& a, auto& b) { return a[0] == b[63] && a[1] == b[17]; }));
  });
}

}  // namespace moecarlo::test
