#include "io/text/words.hpp"
#include "sweep/commands/commands.hpp"
#include "sweep/commands/point_tables.hpp"
#include "sweep/resolve/baselines.hpp"
#include "sweep/resolve/resolve.hpp"
#include "sweep/run/assumptions.hpp"
#include "sweep/run/estimate.hpp"
#include "sweep/run/listing.hpp"
#include "sweep/run/shards.hpp"

namespace moecarlo {
namespace {

/// A set's cost goes to the first of its points.
Table estimates(const Request& request, bool stored, SweepPoints& sweep, const Outcome& outcome, Notes& notes) {
  constexpr double kBytesPerMb = 1e6;
  const double slowness = machine_slowness();
  const double storing = stored ? kNominalSecondsToStore * slowness : 0;
  std::vector<double> seconds(sweep.points.size());
  std::vector<double> mb(sweep.points.size());
  double all_seconds = 0;
  double all_mb = 0;
  for (const SampleSet& set : find_sample_sets(sweep)) {
    const StoredBytes size = expected_bytes(set.scenario());
    for (const auto& member : set.members) {
      const bool first = &member == set.members.data();
      const bool sampled = first && (member.is_measurement || outcome.sampled[member.number]);
      const double time =
          std::max(storing, sampled ? nominal_seconds(set.scenario()) * slowness / request.threads : 0);
      const double space = (size.per_point + (first ? size.samples + size.overhead : 0)) / kBytesPerMb;
      all_seconds += time;
      all_mb += space;
      if (!member.is_measurement) std::tie(seconds[member.number], mb[member.number]) = std::pair(time, space);
    }
  }
  Table table = point_table(listed(sweep.points), {});
  table.add("expected_seconds", Type::kReal, [&](size_t row) { return seconds[row]; });
  table.add("expected_mb", Type::kReal, [&](size_t row) { return mb[row]; });
  table.show({"expected_seconds", "expected_mb"});
  notes.note("estimate",
             fmt::format("{}, {} of them to sample: roughly {} on {}, and a file of {:.1f} MB",
                         counted(std::ssize(sweep.points), "point"), std::ranges::count(outcome.sampled, true),
                         duration_text(all_seconds), counted(request.threads, "thread"), all_mb));
  return table;
}

}  // namespace

Answer run_command(const Request& request, Inputs& inputs) {
  Notes& notes = inputs.notes();
  const bool sharded = !request.shard.empty();
  const Shard shard = sharded ? parse_shard(request.shard, notes) : Shard{};
  Execution how = request.storing();
  if (how.output.empty() && !request.files.empty()) {
    how.output = std::filesystem::path(request.file())
                     .replace_extension(sharded ? fmt::format(".{}-of-{}.h5", shard.index, shard.count) : ".h5");
  }
  const bool stored = !how.output.empty();
  if (sharded && !stored) refuse("--shard needs a sweep file or -o, so that the shard is stored");

  const Sweep cases = request.sweep();
  std::vector<Point> points = expand(cases, inputs);
  if (stored) how.provenance = take_shard(points, shard, to_toml(cases), inputs.documents());
  SweepPoints sweep = with_measurements(std::move(points), inputs);
  const Outcome outcome = execute(sweep, inputs, how);
  if (request.dry_run) return {estimates(request, stored, sweep, outcome, notes), inputs};

  note_assumptions(sweep.points, notes);
  if (const auto reused = std::ranges::count(outcome.sampled, false); reused > 0) {
    notes.note("reused", fmt::format("reused the samples of {} from an earlier run, and sampled {}",
                                     counted(reused, "point"), std::ssize(sweep.points) - reused));
  }
  if (stored) notes.note("wrote", "wrote " + printable(how.output.string()));
  return {summary_table(sweep.points), inputs};
}

}  // namespace moecarlo
