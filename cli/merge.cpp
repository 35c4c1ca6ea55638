#include <sys/resource.h>

#include "cli/command.hpp"
#include "io/text/words.hpp"
#include "sweep/run/shards.hpp"

namespace moecarlo {

int merge_command(Session& session) {
  const Arguments& arguments = session.arguments;
  if (arguments.output.empty()) refuse("merge needs -o OUT.h5");
  // Every shard stays open, and a job array may have more than the usual 1024.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  std::vector<std::unique_ptr<ResultReader>> shards;
  shards.reserve(arguments.files.size());
  for (const std::string& file : arguments.files) shards.push_back(std::make_unique<ResultReader>(file));
  Study study(join_shards(shards, session.inputs), session.inputs);

  Execution how = session.execution();
  how.provenance = shards.front()->provenance();
  how.provenance.shard = 0;
  how.provenance.shards = 1;
  how.accept_upper_bounds = true;
  for (const auto& shard : shards) {
    how.sources.push_back(shard.get());
    how.other_inputs.push_back(shard->path());
  }
  execute(study, session.inputs, std::move(how));
  session.show(summary_sheet(study.points, session.notes));
  session.notes.note("wrote " + printable(arguments.output));
  return 0;
}

}  // namespace moecarlo
