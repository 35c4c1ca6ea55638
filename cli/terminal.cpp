#include "cli/terminal.hpp"

#include <unistd.h>

#include <condition_variable>
#include <csignal>

#include "io/formats/text/words.hpp"

namespace moecarlo {
namespace {

void draw(const std::stop_token& stop, const Progress& progress) {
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

}  // namespace

ProgressBar::ProgressBar(const Progress& progress) : thread_(draw, std::cref(progress)) {}

void announce_resume_on_signals() {
  const auto handler = [](int number) {
    constexpr std::string_view kMessage =
        "\nmoecarlo: interrupted; the same command carries on from where it was\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    std::signal(number, SIG_DFL);
    std::raise(number);
  };
  for (const int number : {SIGINT, SIGTERM}) {
    if (std::signal(number, handler) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

}  // namespace moecarlo
