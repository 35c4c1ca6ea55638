#include "analysis/planning/run_fit.hpp"

#include <array>

#include "analysis/planning/least_squares.hpp"

namespace moecarlo {
namespace {

/// What each figure counts for. Under load TTFT is a small difference of large numbers.
constexpr std::array<std::pair<double RunFigures::*, double>, 3> kWeights{
    {{&RunFigures::tpot_ms, 1}, {&RunFigures::ttft_ms, 0.1}, {&RunFigures::output_per_gpu, 0.3}}};

Eigen::VectorXd misfit_of(std::span<const RunFigures> predicted, std::span<const RunFigures> measured) {
  Eigen::VectorXd misfit(measured.size() * kWeights.size());
  for (Eigen::Index row = 0; const auto& [figure, weight] : kWeights) {
    for (size_t run = 0; run < measured.size(); ++run) {
      const double error = std::log(predicted[run].*figure / measured[run].*figure);
      misfit[row++] = is_known(error) ? weight * error : 0;
    }
  }
  return misfit;
}

ServerFactors factors_of(const Unknowns& logs, double overhead_ms) {
  return {std::exp(logs[0]), std::exp(logs[1]), std::exp(logs[2]), overhead_ms};
}

}  // namespace

ServerFactors fit_server_factors(std::span<const RunFigures> measured, double usual_overhead_ms,
                                 const RunPredictor& predict) {
  constexpr int kRounds = 5;
  // A simulation jumps a little whenever a request moves to another step, so slopes are taken over a wide nudge.
  constexpr double kNudge = 0.1;
  constexpr double kLongestStride = 0.7;
  constexpr double kWidestFactor = 4;  // as a logarithm
  // Doubling one factor beside the others costs as much as an error of 3.5% in one TPOT.
  constexpr double kPull = 0.05;
  const auto soonest =
      std::ranges::min_element(
          measured, {}, [](const RunFigures& run) { return is_known(run.ttft_ms) ? run.ttft_ms : INFINITY; }) -
      measured.begin();
  Unknowns logs = Unknowns::Zero();
  double overhead_ms = usual_overhead_ms;
  for (int round = 0; round < kRounds; ++round) {
    std::vector trials{factors_of(logs, overhead_ms)};
    for (int unknown = 0; unknown < logs.size(); ++unknown)
      trials.push_back(factors_of(logs + kNudge * Unknowns::Unit(unknown), overhead_ms));
    const auto predicted = predict(trials);
    const Eigen::VectorXd misfit = misfit_of(predicted.front(), measured);
    Eigen::MatrixX3d slopes(misfit.size(), logs.size());
    for (int unknown = 0; unknown < logs.size(); ++unknown)
      slopes.col(unknown) = (misfit_of(predicted[unknown + 1], measured) - misfit) / kNudge;
    const Residuals residuals = [&](const Unknowns& x) {
      Eigen::VectorXd all(misfit.size() + 2);
      all << misfit + slopes * (x - logs), kPull * (x[0] - x[1]), kPull * (x[2] - x[1]);
      return all;
    };
    const Unknowns stride = least_squares(residuals, logs, Unknowns::Constant(-INFINITY)) - logs;
    logs = (logs + stride.cwiseMin(kLongestStride).cwiseMax(-kLongestStride))
               .cwiseMin(kWidestFactor)
               .cwiseMax(-kWidestFactor);
    const double lacking_ms = measured[soonest].ttft_ms - predicted.front()[soonest].ttft_ms;
    if (round > 0 && is_known(lacking_ms)) overhead_ms = std::max(0.0, overhead_ms + lacking_ms);
  }
  return factors_of(logs, overhead_ms);
}

}  // namespace moecarlo
