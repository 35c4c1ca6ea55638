#include "io/formats/text/files.hpp"
#include "io/formats/text/words.hpp"
#include "sweep/commands/commands.hpp"
#include "sweep/commands/deployment_table.hpp"
#include "sweep/resolve/baselines.hpp"
#include "sweep/run/assumptions.hpp"
#include "sweep/run/shards.hpp"

namespace moecarlo {
namespace {

/// Before the search, so that it is not spent on an output that cannot be written.
void check_output(const Request& request, const Inputs& inputs) {
  auto others = inputs.paths();
  others.emplace_back(request.file());
  const fs::path target = writable_target(request.output, others);
  if (!request.force && fs::exists(target) && !fs::is_empty(target) && !is_result_file(target))
    refuse("{} is not a moecarlo result file; name another output, or give --force to replace it",
           quote(request.output));
}

void note_question(const Question& question, Inputs& inputs) {
  Notes& notes = inputs.notes();
  const Shape& shape = question.decode.shapes.front();
  const Spec spec = question.decode.point(shape, shape.least_batch, inputs).spec;
  const Stage& main = spec.scenario.main();
  notes.assume("steady_state",
               "a steady state of equal requests: no queueing, and no time to move the cache from prefill to "
               "decode; moecarlo size simulates those, and tries one pool and tensor parallelism too");
  note_context(spec.model, question.longest_context, notes);
  if (question.assumes_routing) {
    notes.assume("assumed_routing",
                 fmt::format("there is no dump, so routing is {}{}; give yours with --traffic", main.routing->name,
                             main.routing->draw != nullptr ? fmt::format(" with skew {}", spec.scenario.skew)
                                                           : ", which understates imbalance"));
  }
  if (!spec.serving.min_user_speed)
    notes.note("no_target", "with no --min-user-speed, the decode batch is the largest that fits in memory");
  if (!spec.hardware.usd_per_hour) notes.note("no_price", "a cost needs --usd-per-gpu-hour");
  if (main.placement->knows_dispatch) {
    notes.warn("slow_search",
               fmt::format("placement = {} is planned anew for each batch that is tried, which takes "
                           "minutes; the default, eplb, takes seconds",
                           main.placement->name));
  }
}

/// The cheapest first if all have a price, and otherwise the highest throughput.
void put_best_first(std::vector<Verdict>& verdicts) {
  const bool priced = std::ranges::all_of(
      verdicts, [](const Verdict& one) { return is_known(one.best.value().usd_per_million_tokens()); });
  std::ranges::stable_sort(verdicts, {}, [&](const Verdict& one) {
    const Deployment& best = one.best.value();
    return std::pair(priced ? best.usd_per_million_tokens() : 0, -best.output_tokens_per_s_per_gpu());
  });
}

/// Other batches of a decode pool, which show what the target costs: halves of its batch, and doubles that fit.
void add_other_batches(const Deployment& deployment, Inputs& inputs, std::vector<Point>& points) {
  constexpr std::array kFactors{0.0625, 0.125, 0.25, 0.5, 2.0, 4.0};
  const Pool& pool = deployment.decode;
  std::vector<int> batches{pool.batch()};
  for (const double factor : kFactors) {
    const int batch =
        std::clamp(static_cast<int>(factor * pool.batch()), pool.shape.least_batch, pool.shape.most_batch);
    if (std::ranges::count(batches, batch) > 0) continue;
    batches.push_back(batch);
    points.push_back(deployment.question->decode.point(pool.shape, batch, inputs));
  }
}

/// Gives each answer the numbers of its points.
void store(const Request& request, const Sweep& cases, std::span<const Verdict> verdicts,
           std::vector<PointRow>& answers, Inputs& inputs) {
  std::vector<Point> points;
  for (size_t row = 0; row < verdicts.size(); ++row) {
    const Deployment& best = verdicts[row].best.value();
    answers[row].row["decode_point"] = static_cast<double>(points.size());
    answers[row].row["prefill_point"] = static_cast<double>(points.size() + 1);
    points.insert(points.end(), {best.decode.point, best.prefill.point});
    add_other_batches(best, inputs, points);
    if (const auto& other = verdicts[row].runner_up; other && other->decode.shape.ep != best.decode.shape.ep) {
      points.push_back(other->decode.point);
      add_other_batches(*other, inputs, points);
    }
  }
  for (int64_t index = 0; Point & point : points) point.keys.index = index++;
  Execution how = request.storing();
  how.provenance = take_shard(points, {}, to_toml(cases), inputs.documents());
  how.provenance.answers = answers;
  SweepPoints sweep = with_measurements(std::move(points), inputs);
  execute(sweep, inputs, std::move(how));
  inputs.notes().note("wrote", "wrote " + printable(request.output));
}

}  // namespace

Answer deploy_command(const Request& request, Inputs& inputs) {
  const Sweep cases = request.sweep();
  const std::vector<Question> questions = resolve_questions(cases, inputs);
  if (!request.output.empty()) check_output(request, inputs);
  for (const Question& question : questions) note_question(question, inputs);
  if (request.watch.on_start) request.watch.on_start();

  constexpr int64_t kUsualTrials = 100;
  SearchProgress progress(request.watch.progress, std::ssize(questions), kUsualTrials);
  Execution how = request.sampling();
  how.watch.progress = nullptr;
  std::vector<Verdict> verdicts;
  for (const Question& question : questions) {
    Verdict verdict = find_deployment(question, inputs, how, [&] { progress.count_trial(); });
    progress.end_search();
    if (verdict.best) {
      note_assumptions(std::array{verdict.best->decode.point, verdict.best->prefill.point}, inputs.notes());
      verdicts.push_back(std::move(verdict));
    } else {
      inputs.notes().warn("nothing_qualifies",
                          fmt::format("nothing qualifies{}{}, because {}", question.label.empty() ? "" : " with ",
                                      question.label, verdict.why_none));
    }
  }
  put_best_first(verdicts);
  std::vector<PointRow> answers(verdicts.size());
  std::ranges::transform(verdicts, answers.begin(), deployment_row);
  if (!request.output.empty() && !verdicts.empty()) store(request, cases, verdicts, answers, inputs);
  if (!request.output.empty() && verdicts.empty()) {
    inputs.notes().warn("not_written",
                        fmt::format("{} is not written{}", printable(request.output),
                                    fs::exists(request.output) ? ", and still holds what it did before" : ""));
  }
  const Table table = deployment_table(std::move(answers));
  Answer answer(table, inputs);
  answer.display = {table};
  for (const Verdict& verdict : verdicts) answer.display.emplace_back("\n" + deployment_text(verdict));
  answer.display.emplace_back(
      "\nThis is two pools of DP attention, with equal requests and no queue. For one pool, TP, p99 latencies\nand "
      "launch commands, ask moecarlo size.\n");
  return answer;
}

}  // namespace moecarlo
