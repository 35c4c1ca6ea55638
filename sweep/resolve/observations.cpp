#include "sweep/resolve/observations.hpp"

#include "io/text/files.hpp"
#include "io/text/words.hpp"
#include "sweep/resolve/key_notes.hpp"
#include "sweep/resolve/resolve.hpp"

namespace moecarlo {
namespace {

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
  if (const std::string missing = missing_sizes(observation.point.keys); !missing.empty())
    refuse("calibrate needs the experts' size: give --model, or else {}", missing);
  observation.measured_ms = measurement.values.front();
  return observation;
}

}  // namespace

std::vector<Observation> read_observations(const std::string& path, const Settings& flags, Inputs& inputs) {
  const Buffer text = read_text(path, kSmallFileBytes);
  std::vector<std::string> ignored;
  std::vector<Observation> observations;
  located(path, [&] {
    for (const Measurement& row :
         read_measurements(text.view(), std::array<std::string_view, 1>{"layer_ms"}, ignored))
      observations.push_back(located(row.place, [&] { return observe(row, flags, inputs); }));
  });
  for (const std::string& column : ignored)
    inputs.notes().warn("ignored_column", fmt::format("the column {} is not a key, and is ignored", quote(column)));
  return observations;
}

}  // namespace moecarlo
