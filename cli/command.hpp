#pragma once

#include "cli/sheet.hpp"
#include "io/keys/settings.hpp"
#include "sweep/run/execute.hpp"

namespace moecarlo {

/// A command line, parsed and checked.
struct Arguments {
  std::vector<std::string> files;
  Settings keys;
  Format format = Format::kTable;
  std::string output;
  int threads = 1;
  bool show_progress = false;
  bool force = false;
  bool dry_run = false;
  std::string shard;
  bool by_layer = false;
  double min_user_speed = kUnknown;

  /// The first file, or nothing.
  [[nodiscard]] std::string file() const { return files.empty() ? "" : files.front(); }
};

/// What a command works with. Its notes go to stderr when it ends.
class Session {
 public:
  explicit Session(Arguments given);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// The sweep file's points under the flags.
  std::vector<Point> points();
  /// With the threads, the output and `force` as given. Starts the progress bar, if one is wanted.
  Execution execution();
  /// Takes the bar off the screen and prints the sheet.
  void show(const Sheet& sheet);

  Arguments arguments;
  Notes notes;
  Inputs inputs{notes};

 private:
  class Bar;
  std::unique_ptr<Bar> bar_;
};

// Each returns the exit status.
int run_command(Session& session);
int analyze_command(Session& session);
int roofline_command(Session& session);
int plan_command(Session& session);
int explain_command(Session& session);
int place_command(Session& session);
int inspect_command(Session& session);
int calibrate_command(Session& session);
int validate_command(Session& session);
int merge_command(Session& session);
int report_command(Session& session);
int presets_command(Session& session);
int keys_command(Session& session);

/// The sheet of `run`: every key and sampled result. Also notes the points' assumptions.
Sheet summary_sheet(std::span<const Point> points, Notes& notes);

/// Makes Ctrl-C and SIGTERM say that the run can be resumed before they end it.
void announce_resume_on_signals();

}  // namespace moecarlo
