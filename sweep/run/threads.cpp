#include "sweep/run/threads.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>

#include <cmath>
#include <fstream>
#include <optional>

#include "io/text/words.hpp"

namespace moecarlo {
namespace {

namespace fs = std::filesystem;

/// In CPUs; infinite if there is none. Version 2 has both numbers in one file, and version 1 in two.
double quota_in(const fs::path& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : INFINITY;
}

}  // namespace

int cgroup_cpu_quota(const fs::path& root) {
  double least = INFINITY;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const auto parts = split(line, ':');
    if (parts.size() < 3 || !(parts[1].empty() || is_one_of("cpu", split(parts[1], ',')))) continue;
    fs::path folder = root / "sys/fs/cgroup" / parts[1];
    least = std::min(least, quota_in(folder));
    for (const fs::path& part : fs::path(parts[2]).relative_path())
      least = std::min(least, quota_in(folder /= part));
  }
  return least < 1e6 ? static_cast<int>(std::ceil(least)) : 0;
}

int default_threads() {
  int threads = tbb::info::default_concurrency();
  if (const int quota = cgroup_cpu_quota("/"); quota > 0) threads = std::min(threads, quota);
  for (const char* name : {"SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"}) {
    const char* value = std::getenv(name);
    const double cpus = value != nullptr ? parse_number(value).value_or(0) : 0;
    if (cpus >= 1 && cpus < threads) threads = static_cast<int>(cpus);
  }
  return threads;
}

void with_threads(int threads, const std::function<void()>& body) {
  // The global ceiling is only ever raised, since it also binds a program that embeds this library.
  std::optional<tbb::global_control> ceiling;
  if (threads > tbb::info::default_concurrency())
    ceiling.emplace(tbb::global_control::max_allowed_parallelism, threads);
  tbb::task_arena(threads).execute(body);
}

}  // namespace moecarlo
