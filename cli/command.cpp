#include "cli/command.hpp"

#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <thread>

#include "sweep/resolve/resolve.hpp"
#include "sweep/run/assumptions.hpp"

namespace moecarlo {

/// Redraws one line of stderr from a thread of its own.
class Session::Bar {
 public:
  Bar() : thread_([this](const std::stop_token& stop) { draw(stop); }) {}
  Progress progress;

 private:
  void draw(const std::stop_token& stop) const {
    constexpr int kWidth = 30;
    const auto start = std::chrono::steady_clock::now();
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any idle;
    do {
      const double share =
          std::min(1.0, static_cast<double>(progress.done) / std::max(1.0, static_cast<double>(progress.total)));
      const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      const std::string left = share > 0 ? duration_text(seconds * (1 - share) / share) + " left" : "starting";
      const std::string line =
          fmt::format("\r[{:-<{}}] {:3.0f}%  {:<16}", std::string(static_cast<size_t>(share * kWidth), '#'), kWidth,
                      100 * share, left);
      std::fputs(line.c_str(), stderr);
    } while (!idle.wait_for(lock, stop, std::chrono::milliseconds(200), [&] { return stop.stop_requested(); }));
    std::fputs(fmt::format("\r{:{}}\r", "", kWidth + 26).c_str(), stderr);
  }

  std::jthread thread_;
};

Session::Session(Arguments given) : arguments(std::move(given)) {}

Session::~Session() {
  bar_.reset();
  std::fflush(stdout);
  for (const std::string& line : notes.take()) std::fputs((line + "\n").c_str(), stderr);
}

std::vector<Point> Session::points() { return expand(make_sweep(arguments.file(), arguments.keys), inputs); }

Execution Session::execution() {
  Execution how;
  how.threads = arguments.threads;
  how.output = arguments.output;
  how.force = arguments.force;
  how.dry_run = arguments.dry_run;
  // What was dropped from an input is worth knowing before a long run.
  for (const std::string& line : notes.take()) std::fputs((line + "\n").c_str(), stderr);
  if (arguments.show_progress && !arguments.dry_run) bar_ = std::make_unique<Bar>();
  if (bar_) how.progress = &bar_->progress;
  return how;
}

void Session::show(const Sheet& sheet) {
  bar_.reset();
  sheet.print(arguments.format);
}

Sheet summary_sheet(std::span<const Point> points, Notes& notes) {
  note_assumptions(points, notes);
  Sheet sheet = point_sheet(points, sampled_results());
  // A file brings its own number of slots, which no key shows.
  if (std::ranges::any_of(points, [](const Point& point) { return point.row.has("placement_file"); }))
    sheet.show({"slots"});
  sheet.show({"max_over_mean", "max_over_mean_se", "expert_ms", "imbalance_ms"});
  sheet.show_unless_all(0, {"exchange_ms", "rebalance_ms_per_step"});
  sheet.show({"step_ms", "user_tokens_per_s", "gpu_tokens_per_s"});
  sheet.show_unless_all(1, {"fits"});
  if (std::ranges::any_of(points, [](const Point& point) { return point.row.has("target_se"); }))
    sheet.show({"steps_sampled"});
  return sheet;
}

void announce_resume_on_signals() {
  const auto handler = [](int number) {
    constexpr std::string_view kMessage =
        "\nmoecarlo: interrupted; the same command carries on from the finished points\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    std::signal(number, SIG_DFL);
    std::raise(number);
  };
  for (const int number : {SIGINT, SIGTERM}) {
    if (std::signal(number, handler) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

}  // namespace moecarlo
