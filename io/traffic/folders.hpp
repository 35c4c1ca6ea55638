#pragma once

#include "io/traffic/recording.hpp"

namespace moecarlo {

/// Collects one file or a folder's. Counts are summed and traces are requests, unless the names say that each file
/// is a layer.
Recording collect_files(std::vector<std::pair<std::string, Contents>> files, const TrafficHints& hints,
                        LoadedTraffic& loaded);

}  // namespace moecarlo
