// The installed C++ interface: describe a point, run it, read the summary, price it.
//
// Keys and results have the names that they have on the command line and in result files. Bad input throws
// std::invalid_argument with the message that the program would print; any other failure throws another
// std::exception.
#pragma once

#include <map>

#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace moecarlo {

/// Each value is written as after its flag: {"model", "deepseek-v3"}, {"ep", "64"}, or a list, {"ep", "8,64"}.
using Keys = std::map<std::string, std::string>;

/// One point's keys and results. What could not be computed is absent, and booleans are 0 or 1.
struct Summary {
  std::map<std::string, double> numbers;
  std::map<std::string, std::string> texts;
};

struct Results {
  std::vector<Summary> points;
  std::vector<std::string> notes;  ///< assumptions and warnings, for the user to read
};

struct Options {
  std::string output;  ///< a result file to write or resume; empty to store nothing
  int threads = 0;     ///< 0 for the CPUs that the process may use
};

/// Samples every point, as `moecarlo run` does.
Results run(const Keys& keys, const Options& options = {});

/// The closed forms at the mean load, as `moecarlo roofline` gives them.
Results roofline(const Keys& keys);

/// Prices the samples in a result file under these time keys, as `moecarlo analyze` does.
Results analyze(const std::string& result_file, const Keys& time_keys = {}, const Options& options = {});

std::string version();

}  // namespace moecarlo
#pragma GCC visibility pop
