#include "moecarlo/moecarlo.hpp"
#include "sweep/commands/analyze.hpp"
#include "sweep/resolve/resolve.hpp"
#include "sweep/run/assumptions.hpp"
#include "sweep/run/shards.hpp"
#include "sweep/run/threads.hpp"

namespace moecarlo {
namespace {

Settings settings_of(const Keys& keys) {
  Settings settings;
  for (const auto& [name, value] : keys) settings.set_from_text(require_key(name), value);
  return settings;
}

Execution execution_of(const Options& options) {
  if (options.threads < 0 || options.threads > kMaxThreads)
    refuse("threads = {} is not allowed; it must be from 0 to {}", options.threads, kMaxThreads);
  Execution how;
  how.threads = options.threads > 0 ? options.threads : default_threads();
  how.output = options.output;
  return how;
}

Results results_of(const Study& study, Notes& notes) {
  note_assumptions(study.points, notes);
  Results results{{}, notes.all()};
  for (const Point& point : study.points) {
    Summary& summary = results.points.emplace_back();
    for (size_t i = 0; i < kFields.size(); ++i) {
      const Field field = Field::at(i);
      if (point.row.has(field) && field->is_text()) summary.texts.emplace(field->name, point.row.text(field));
      if (point.row.has(field) && !field->is_text()) summary.numbers.emplace(field->name, point.row[field]);
    }
  }
  return results;
}

}  // namespace

Results run(const Keys& keys, const Options& options) {
  Notes notes;
  Inputs inputs(notes);
  const Sweep sweep = make_sweep("", settings_of(keys));
  std::vector<Point> points = expand(sweep, inputs);
  Execution how = execution_of(options);
  how.provenance = take_shard(points, {}, to_toml(sweep), inputs.documents());
  Study study(std::move(points), inputs);
  execute(study, inputs, std::move(how));
  return results_of(study, notes);
}

Results roofline(const Keys& keys) {
  Notes notes;
  Inputs inputs(notes);
  Study study(expand(make_sweep("", settings_of(keys)), inputs), inputs);
  study.price_at_mean_load(notes);
  return results_of(study, notes);
}

Results analyze(const std::string& result_file, const Keys& time_keys, const Options& options) {
  Notes notes;
  Inputs inputs(notes);
  return results_of(reprice(result_file, settings_of(time_keys), inputs, execution_of(options)), notes);
}

std::string version() { return MOECARLO_VERSION; }

}  // namespace moecarlo
