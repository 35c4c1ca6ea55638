#include "analysis/planning/calibrate.hpp"

#include "cli/command.hpp"
#include "io/text/files.hpp"
#include "io/text/words.hpp"
#include "sweep/resolve/resolve.hpp"
#include "sweep/resolve/spec.hpp"
#include "sweep/run/results.hpp"

namespace moecarlo {
namespace {

struct Observation {
  Point point;
  LayerTime time;
  bool fitted = true;
  double error_percent = 0;
};

/// A flag whose key is also a column chooses the rows to fit. The other rows are held out and predicted.
Observation observe(const Measurement& measurement, const Settings& flags, Inputs& inputs) {
  Observation observation;
  Row keys = measurement.keys;
  for (const Field key : all_keys()) {
    if (!flags.has(key)) continue;
    const auto& values = flags.values(key);
    if (keys.has(key)) {
      observation.fitted = observation.fitted && std::ranges::count(values, keys[key]) > 0;
    } else if (values.size() > 1) {
      refuse("{} is a list, which can only choose rows, and the table has no such column", flag_of(key));
    }
    keys.fill(key, values.front());
  }
  observation.point = resolve(keys, inputs);
  const Row& row = observation.point.row;
  if (!layer_price_of(row).known())
    refuse("calibrate needs the experts' size: give --model, or else hidden, expert_width and weight_format");
  const GpuLoad load = even_load(row.large("tokens_per_gpu") * row.large("top_k"),
                                 slots_of(row, "experts") / row.large("ep"), row.large("row_padding"));
  observation.time = {expert_of(row), roof_of(row), row.flag("overlap"), load, measurement.values.front()};
  return observation;
}

std::string errors_of(std::span<const Observation> observations, bool fitted) {
  std::vector<double> errors;
  for (const Observation& one : observations) {
    if (one.fitted == fitted) errors.push_back(std::abs(one.error_percent));
  }
  if (errors.empty()) return "";
  std::ranges::sort(errors);
  return fmt::format("# {} {}: median error {:.1f}%, worst {:.1f}%\n", counted(std::ssize(errors), "row"),
                     fitted ? "fitted" : "held out",
                     (errors[errors.size() / 2] + errors[(errors.size() - 1) / 2]) / 2, errors.back());
}

std::vector<Observation> read_observations(Session& session) {
  const std::string path = session.arguments.file();
  const Buffer text = read_text(path, kSmallFileBytes);
  std::vector<std::string> ignored;
  std::vector<Observation> observations;
  located(path, [&] {
    for (const Measurement& row :
         read_measurements(text.view(), std::array<std::string_view, 1>{"layer_ms"}, ignored)) {
      observations.push_back(
          located(row.place, [&] { return observe(row, session.arguments.keys, session.inputs); }));
    }
  });
  for (const std::string& column : ignored)
    session.notes.warn(fmt::format("the column {} is not a key, and is ignored", quote(column)));
  return observations;
}

}  // namespace

int calibrate_command(Session& session) {
  std::vector<Observation> observations = read_observations(session);
  std::vector<LayerTime> times;
  for (const Observation& one : observations) {
    if (one.fitted) times.push_back(one.time);
  }
  if (times.size() < 3)
    refuse("{}: {} to fit, and three keys need at least 3", session.arguments.file(),
           counted(std::ssize(times), "row"));
  const auto [calibration, compute_is_free, memory_is_free] = calibrate(times);
  if (compute_is_free)
    session.notes.warn(
        "no row is bound by arithmetic, so compute_efficiency is not determined and stays 1; add large batches");
  if (memory_is_free)
    session.notes.warn(
        "no row is bound by memory, so memory_efficiency is not determined and stays 1; add small batches");
  session.notes.warn(
      "caution: these values hold for this model, engine and GPU only. If the times include the exchanges, keep "
      "exchange = none");
  for (Observation& one : observations) {
    one.error_percent = 100 * (one.time.predicted_ms(calibration) / one.time.measured_ms - 1);
    one.point.row["compute_efficiency"] = calibration.compute_efficiency;
    one.point.row["memory_efficiency"] = calibration.memory_efficiency;
    one.point.row["layer_latency_us"] = calibration.layer_latency_us;
  }

  Sheet sheet = key_sheet(observations.size(), [&](size_t row) -> const Point& { return observations[row].point; });
  sheet.add("layer_ms", Type::kReal, [&](size_t row) { return observations[row].time.measured_ms; });
  sheet.add("predicted_ms", Type::kReal,
            [&, fit = calibration](size_t row) { return observations[row].time.predicted_ms(fit); });
  sheet.add("residual_percent", Type::kReal, [&](size_t row) { return observations[row].error_percent; });
  sheet.add("fitted", Type::kBoolean, [&](size_t row) { return observations[row].fitted ? 1 : 0; });
  sheet.show({"layer_ms", "predicted_ms", "residual_percent"});
  sheet.show_unless_all(1, {"fitted"});
  session.show(sheet);
  if (session.arguments.format != Format::kTable) return 0;
  emit(fmt::format("\n{}{}compute_efficiency = {:.4g}\nmemory_efficiency = {:.4g}\nlayer_latency_us = {:.2f}\n",
                   errors_of(observations, true), errors_of(observations, false), calibration.compute_efficiency,
                   calibration.memory_efficiency, calibration.layer_latency_us));
  return 0;
}

}  // namespace moecarlo
