#pragma once

#include <filesystem>

#include "io/formats/containers/array.hpp"
#include "io/formats/text/notes.hpp"
#include "sim/routing/traffic.hpp"

namespace moecarlo {

/// What is known before the file is read; 0 and empty stand for unknown.
struct TrafficHints {
  int experts = 0;
  int top_k = 0;
  int layers = 0;
  int drafter_layers = 0;
  std::string dense_layers;
  std::string array;
  std::string placement;  ///< the file that maps recorded slots to experts
  std::string layout;     ///< what the user says that its axes or columns are
  bool clean = false;     ///< drop what is plainly not traffic
  bool prefill = false;   ///< of a response, the prompt's rows are wanted and not the generated ones

  auto operator<=>(const TrafficHints&) const = default;
};

struct LoadedTraffic {
  std::shared_ptr<const Traffic> traffic;  ///< its `top_k` is 0 if neither the file nor the hints show it
  std::string dense_layers;
  std::string source;                ///< the arrays that were read
  int64_t requests = 0;              ///< in a trace
  std::vector<std::string> notices;  ///< what was dropped or assumed
  std::vector<Note> warnings = {};   ///< why it may not be the traffic that was served
};

/// Reads a count dump or token trace, from a file or a folder, and checks it against the hints.
LoadedTraffic load_traffic(const std::filesystem::path& path, const TrafficHints& hints);

/// The same for files that are already in memory. Each has a name for messages, which may be empty.
LoadedTraffic understand_traffic(std::vector<std::pair<std::string, Contents>> files, TrafficHints hints);

}  // namespace moecarlo
