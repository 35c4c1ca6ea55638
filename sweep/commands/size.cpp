#include <tbb/parallel_for.h>

#include "io/formats/text/files.hpp"
#include "sweep/commands/commands.hpp"
#include "sweep/commands/served_tables.hpp"
#include "sweep/commands/size_text.hpp"
#include "sweep/resolve/served_notes.hpp"
#include "sweep/run/assumptions.hpp"
#include "sweep/run/served_store.hpp"
#include "sweep/run/threads.hpp"

namespace moecarlo {
namespace {

/// Simulates each of the best in full, as its serve_command would.
std::vector<Sized> answers_of(const SizeQuestion& question, const Sizing& sizing, ServerMaker& maker,
                              Inputs& inputs, const SimulationOptions& options) {
  constexpr double kMoreLoad = 1.25;
  std::vector<Sized> answers;
  std::vector<Server> servers;
  for (const Trial& trial : sizing.best) {
    const Proposal& proposal = trial.proposal;
    answers.push_back({&question,
                       proposal,
                       loaded_design(proposal.design, proposal.instances, proposal.rate,
                                     trial.final_requests(proposal.rate), inputs),
                       {},
                       {}});
    servers.push_back(maker.make(answers.back().point));
  }
  tbb::parallel_for(size_t{0}, answers.size(), [&](size_t i) {
    const Trial& trial = sizing.best[i];
    Sized& answer = answers[i];
    answer.run = serve_in_full(answer.point, servers[i], {true, options.on_progress});
    answer.under_more_load = trial.final_run(kMoreLoad * trial.proposal.rate);
    answer.rate_range = {
        trial.proposal.cells * smaller(trial.rate_at_end(true), question.gpus ? trial.proposal.rate : INFINITY),
        trial.proposal.cells * larger(trial.rate_at_end(false), trial.proposal.rate)};
  });
  return answers;
}

}  // namespace

Answer size_command(const Request& request, Inputs& inputs) {
  Notes& notes = inputs.notes();
  const Sweep cases = request.sweep();
  const std::vector<SizeQuestion> questions = resolve_size_questions(cases, inputs);
  Execution how = request.storing();
  how.provenance = {to_toml(cases), digest(to_toml(cases)), 0, 0, 1, {}};
  how.provenance.simulated_by = "size";
  std::optional<ServedStore> store;
  // A search takes seconds, so an earlier answer may be replaced.
  if (!how.output.empty()) store.emplace(how, inputs, [](const PointRow& /*old*/) { return true; });
  if (request.watch.on_start) request.watch.on_start();

  constexpr int64_t kUsualReports = 2000;
  SearchProgress progress(request.watch.progress, std::ssize(questions), kUsualReports);
  const SimulationOptions options{false, [&](int64_t /*requests*/) {
                                    if (request.watch.cancel.stop_requested()) throw Cancelled();
                                    progress.count_trial();
                                  }};
  ServerMaker maker(inputs, request.watch.cancel);
  std::vector<PointRow> rows;
  with_threads(request.threads, [&](int /*started*/) {
    for (const SizeQuestion& question : questions) {
      const Sizing sizing = find_sizes(question, maker, inputs, options);
      const std::vector<Sized> answers = answers_of(question, sizing, maker, inputs, options);
      progress.end_search();
      if (answers.empty()) {
        notes.warn("nothing_qualifies",
                   fmt::format("nothing qualifies{}{}: {}", question.label.empty() ? "" : " with ", question.label,
                               sizing.why_none));
        continue;
      }
      note_assumptions(answers.front().point, notes);
      if (!answers.front().point.targets.any())
        notes.note("no_target",
                   "with no --max-ttft-ms or --max-tpot-ms, the load is the most at which the queue does not grow");
      for (size_t i = 0; PointRow & row : sized_rows(answers)) {
        row.index = std::ssize(rows);
        if (i == 0) note_served(row, notes);
        if (store) store->keep(row, answers[i].run.source());
        rows.push_back(std::move(row));
        ++i;
      }
    }
  });
  if (store && rows.empty()) notes.warn("not_written", fmt::format("{} is not written", printable(request.output)));
  if (store && !rows.empty()) {
    store->publish_all(rows, inputs);
    notes.note("wrote", "wrote " + printable(request.output));
  }
  return sized_answer(std::move(rows), inputs);
}

}  // namespace moecarlo
