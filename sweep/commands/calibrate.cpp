#include "analysis/planning/calibrate.hpp"
#include "io/text/words.hpp"
#include "sweep/commands/commands.hpp"
#include "sweep/commands/point_tables.hpp"
#include "sweep/resolve/keys.hpp"
#include "sweep/resolve/observations.hpp"

namespace moecarlo {
namespace {

LayerTime layer_time_of(const Observation& observation) {
  const Spec& spec = observation.point.spec;
  return {spec.model.expert(), spec.hardware.roof(), spec.serving.layer.overlap,
          mean_load(spec.scenario, spec.scenario.main(), spec.scenario.first_layer_batch()),
          observation.measured_ms};
}

/// A comment on the rows that were fitted, or on those held out.
std::string errors_of(std::span<const Observation> observations, std::span<const double> error_percent,
                      bool fitted) {
  std::vector<double> errors;
  for (size_t row = 0; row < observations.size(); ++row) {
    if (observations[row].fitted == fitted) errors.push_back(std::abs(error_percent[row]));
  }
  if (errors.empty()) return "";
  std::ranges::sort(errors);
  return fmt::format("# {} {}: median error {:.1f}%, worst {:.1f}%\n", counted(std::ssize(errors), "row"),
                     fitted ? "fitted" : "held out",
                     (errors[errors.size() / 2] + errors[(errors.size() - 1) / 2]) / 2, errors.back());
}

void note_fit(const CalibrationFit& fit, Notes& notes) {
  if (fit.compute_is_free) {
    notes.warn(
        "undetermined",
        "no row is bound by arithmetic, so compute_efficiency is not determined and stays 1; add large batches");
  }
  if (fit.memory_is_free)
    notes.warn("undetermined",
               "no row is bound by memory, so memory_efficiency is not determined and stays 1; add small batches");
  notes.warn(
      "calibration_is_local",
      "caution: these values hold for this model, engine and GPU only. If the times include the exchanges, keep "
      "exchange = none");
}

}  // namespace

Answer calibrate_command(const Request& request, Inputs& inputs) {
  const std::vector<Observation> observations = read_observations(request.file(), request.keys, inputs);
  std::vector<LayerTime> times;
  for (const Observation& one : observations) {
    if (one.fitted) times.push_back(layer_time_of(one));
  }
  if (times.size() < 3)
    refuse("{}: {} to fit, and three keys need at least 3", request.file(), counted(std::ssize(times), "row"));
  const CalibrationFit fit = calibrate(times);
  const Calibration& calibration = fit.calibration;
  note_fit(fit, inputs.notes());

  std::vector<PointRow> rows;
  std::vector<double> predicted_ms;
  std::vector<double> error_percent;
  for (const Observation& one : observations) {
    Row& row = rows.emplace_back(one.point.keys).row;
    row["compute_efficiency"] = calibration.compute_efficiency;
    row["memory_efficiency"] = calibration.memory_efficiency;
    row["layer_latency_us"] = calibration.layer_latency_us;
    predicted_ms.push_back(layer_time_of(one).predicted_ms(calibration));
    error_percent.push_back(100 * (predicted_ms.back() / one.measured_ms - 1));
  }
  Table table = point_table(std::move(rows), {});
  table.add("layer_ms", Type::kReal, [&](size_t row) { return observations[row].measured_ms; });
  table.add("predicted_ms", Type::kReal, [&](size_t row) { return predicted_ms[row]; });
  table.add("residual_percent", Type::kReal, [&](size_t row) { return error_percent[row]; });
  table.add("fitted", Type::kBoolean, [&](size_t row) { return observations[row].fitted ? 1 : 0; });
  table.show({"layer_ms", "predicted_ms", "residual_percent"});
  table.show_unless_all(1, {"fitted"});
  Answer answer(table, inputs);
  answer.display = {
      table,
      fmt::format("\n{}{}compute_efficiency = {:.4g}\nmemory_efficiency = {:.4g}\nlayer_latency_us = {:.2f}\n",
                  errors_of(observations, error_percent, true), errors_of(observations, error_percent, false),
                  calibration.compute_efficiency, calibration.memory_efficiency, calibration.layer_latency_us)};
  return answer;
}

}  // namespace moecarlo
