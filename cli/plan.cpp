#include "analysis/planning/ranking.hpp"
#include "cli/command.hpp"
#include "io/text/words.hpp"
#include "sweep/resolve/spec.hpp"
#include "sweep/run/results.hpp"

namespace moecarlo {
namespace {

double needed_gb(const Row& row) {
  return row["expert_weight_gb"] + row["drafter_weight_gb"] + std::fmax(0.0, row["kv_gb"]) + row["reserved_gb"];
}

void drop_what_does_not_fit(std::vector<Point>& points, Notes& notes) {
  for (Point& point : points) {
    fill_closed_forms(point.row, outline_scenario(point.row));
    if (!point.row.has("fits") || !layer_price_of(point.row).known()) {
      refuse(
          "plan needs times and memory: give model, or else hidden, expert_width and weight_format, and hardware "
          "with hbm_gb");
    }
  }
  const Row nearest = std::ranges::min(points, {}, [](const Point& point) {
                        return needed_gb(point.row) - point.row["hbm_gb"];
                      }).row;
  const auto dropped =
      static_cast<int64_t>(std::erase_if(points, [](const Point& point) { return !point.row.flag("fits"); }));
  if (points.empty()) {
    notes.warn(
        fmt::format("nothing qualifies, because no point fits in memory: the nearest, ep = {} with "
                    "requests_per_gpu = {}, needs "
                    "{:.1f} GB of {} GB; widen ep, or lower the batch, context or redundancy",
                    nearest["ep"], nearest["requests_per_gpu"], needed_gb(nearest), nearest["hbm_gb"]));
  } else if (dropped > 0) {
    notes.note(fmt::format("dropped {} that would not fit in memory", counted(dropped, "point")));
  }
}

void drop_what_is_too_slow(std::vector<Point>& points, double target, Notes& notes) {
  if (points.empty() || std::isnan(target)) return;
  const Row fastest = std::ranges::max(points, {}, [](const Point& point) {
                        return std::fmax(0.0, point.row["user_tokens_per_s"]);
                      }).row;
  const auto dropped = static_cast<int64_t>(
      std::erase_if(points, [&](const Point& point) { return !(point.row["user_tokens_per_s"] >= target); }));
  if (points.empty()) {
    notes.warn(
        fmt::format("nothing qualifies, because no point that fits reaches a user speed of {} tokens/s: the "
                    "fastest, ep = {} with "
                    "requests_per_gpu = {}, gives {:.1f}",
                    target, fastest["ep"], fastest["requests_per_gpu"], fastest["user_tokens_per_s"]));
  } else if (dropped > 0) {
    notes.note(fmt::format("dropped {} below {} tokens/s per user", counted(dropped, "point"), target));
  }
}

double moe_us_per_token(const Row& row) {
  return 1e3 * row["moe_ms"] / (row["requests_per_gpu"] * tokens_gained(row));
}

}  // namespace

int plan_command(Session& session) {
  std::vector<Point> points = session.points();
  const bool whole_step = std::ranges::all_of(
      points, [](const Point& point) { return point.row.has("baseline") || point.row.has("rest_ms"); });
  if (!whole_step && !std::isnan(session.arguments.min_user_speed)) {
    refuse("--min-user-speed needs the whole step's time: give --baseline or --rest-ms");
  }
  drop_what_does_not_fit(points, session.notes);
  Study study(std::move(points), session.inputs);
  execute(study, session.inputs, session.execution());
  drop_what_is_too_slow(study.points, session.arguments.min_user_speed, session.notes);

  std::vector<Candidate> candidates;
  for (const Point& point : study.points) {
    const Row& row = point.row;
    candidates.push_back(
        {std::fmax(0.0, whole_step ? row["user_tokens_per_s"] : tokens_gained(row) / row["moe_ms"]),
         std::fmax(0.0, whole_step ? row["gpu_tokens_per_s"] : 1 / moe_us_per_token(row)), row.whole("ep")});
  }
  const auto order = rank(candidates);
  std::vector<Point> ranked(order.size());
  std::ranges::transform(order, ranked.begin(), [&](const Ranked& one) { return study.points[one.index]; });
  Sheet sheet = summary_sheet(ranked, session.notes);
  sheet.add("moe_us_per_token", Type::kReal, [&](size_t row) { return moe_us_per_token(ranked[row].row); });
  sheet.add("pareto", Type::kBoolean, [&](size_t row) { return order[row].pareto ? 1 : 0; });
  if (!whole_step) {
    sheet.show({"moe_us_per_token"});
    session.notes.note("with no step time, points are ranked by expert and exchange time per token");
  }
  sheet.show({"pareto"});
  session.show(sheet);
  return 0;
}

}  // namespace moecarlo
