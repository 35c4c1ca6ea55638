#include "sweep/commands/validate.hpp"

#include "cli/command.hpp"

namespace moecarlo {

int validate_command(Session& session) {
  const Validation validation = validate(session.arguments.threads);
  const auto& checks = validation.checks;
  Sheet sheet(checks.size());
  sheet.add("figure", Type::kText, [&](size_t row) { return intern(checks[row].figure); });
  sheet.add("published", Type::kReal, [&](size_t row) { return checks[row].published; });
  sheet.add("computed", Type::kReal, [&](size_t row) { return checks[row].computed; });
  sheet.add("tolerance", Type::kReal, [&](size_t row) { return checks[row].tolerance; });
  sheet.add("ok", Type::kBoolean, [&](size_t row) { return checks[row].passes() ? 1 : 0; });
  sheet.show({"figure", "published", "computed", "tolerance", "ok"});
  session.show(sheet);

  const auto agreeing = std::ranges::count_if(checks, &Check::passes);
  if (session.arguments.format == Format::kTable) {
    emit(fmt::format("\nError of the EP8 step predicted from EP64, in percent\n{:<20}", "requests_per_gpu"));
    for (const double requests : validation.predictions.front().requests_per_gpu)
      emit(fmt::format("{:>7}", requests));
    for (const Prediction& prediction : validation.predictions) {
      emit(fmt::format("\n{:<20}", prediction.method));
      for (const double error : prediction.error_percent) emit(fmt::format("{:>+7.1f}", error));
    }
    emit(fmt::format("\n\n{} of {} figures agree.\n", agreeing, checks.size()));
  }
  return agreeing == std::ssize(checks) ? 0 : 1;
}

}  // namespace moecarlo
