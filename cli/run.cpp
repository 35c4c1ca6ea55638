#include "cli/command.hpp"
#include "io/text/words.hpp"
#include "sweep/resolve/resolve.hpp"
#include "sweep/run/estimate.hpp"
#include "sweep/run/shards.hpp"

namespace moecarlo {
namespace {

/// A set's cost goes to the first of its points.
void show_estimates(Session& session, Study& study, const Outcome& outcome) {
  const double slowness = machine_slowness();
  const double scale = slowness / session.arguments.threads;
  const double storing = session.arguments.output.empty() ? 0 : kNominalSecondsToStore * slowness;
  std::vector<double> seconds(study.points.size());
  std::vector<double> bytes(study.points.size());
  double all_seconds = 0;
  double all_bytes = 0;
  for (const SampleSet& set : find_sample_sets(study)) {
    const StoredBytes size = expected_bytes(set.keys());
    for (const auto& member : set.members) {
      const bool first = &member == set.members.data();
      const bool sampled = first && (member.is_baseline || outcome.sampled[member.number]);
      const double time = std::max(storing, sampled ? nominal_seconds(set.keys()) * scale : 0);
      const double space = size.per_point + (first ? size.samples + size.overhead : 0);
      all_seconds += time;
      all_bytes += space;
      if (!member.is_baseline) std::tie(seconds[member.number], bytes[member.number]) = std::pair(time, space);
    }
  }
  Sheet sheet = point_sheet(study.points, {});
  sheet.add("expected_seconds", Type::kReal, [&](size_t row) { return seconds[row]; });
  sheet.add("expected_mb", Type::kReal, [&](size_t row) { return bytes[row] / 1e6; });
  sheet.show({"expected_seconds", "expected_mb"});
  session.show(sheet);
  session.notes.note(fmt::format("{}, {} of them to sample: roughly {} on {}, and a file of {:.1f} MB",
                                 counted(std::ssize(study.points), "point"),
                                 std::ranges::count(outcome.sampled, true), duration_text(all_seconds),
                                 counted(session.arguments.threads, "thread"), all_bytes / 1e6));
}

}  // namespace

int run_command(Session& session) {
  Arguments& arguments = session.arguments;
  const bool sharded = !arguments.shard.empty();
  const Shard shard = sharded ? parse_shard(arguments.shard) : Shard{};
  if (arguments.output.empty() && !arguments.files.empty()) {
    arguments.output =
        std::filesystem::path(arguments.file())
            .replace_extension(sharded ? fmt::format(".{}-of-{}.h5", shard.index, shard.count) : ".h5");
  }
  if (sharded && arguments.output.empty()) refuse("--shard needs a sweep file or -o, so that the shard is stored");

  const Sweep sweep = make_sweep(arguments.file(), arguments.keys);
  std::vector<Point> points = expand(sweep, session.inputs);
  Provenance provenance;
  if (!arguments.output.empty()) provenance = take_shard(points, shard, to_toml(sweep), session.inputs.documents());
  Study study(std::move(points), session.inputs);
  Execution how = session.execution();
  how.provenance = std::move(provenance);
  how.other_inputs = {arguments.file()};
  if (!arguments.output.empty()) announce_resume_on_signals();
  const Outcome outcome = execute(study, session.inputs, std::move(how));
  if (arguments.dry_run) {
    show_estimates(session, study, outcome);
    return 0;
  }
  session.show(summary_sheet(study.points, session.notes));
  if (const auto reused = std::ranges::count(outcome.sampled, false); reused > 0) {
    session.notes.note(fmt::format("reused the samples of {} from an earlier run, and sampled {}",
                                   counted(reused, "point"), std::ssize(study.points) - reused));
  }
  if (!arguments.output.empty()) session.notes.note("wrote " + printable(arguments.output));
  return 0;
}

}  // namespace moecarlo
