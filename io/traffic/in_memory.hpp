#pragma once

#include "io/traffic/traffic.hpp"

// Traffic that a caller builds, and no file holds.
namespace moecarlo {

/// Refuses traffic whose arrays do not have its shape, or hold what cannot be counts or picks.
void check_traffic(const Traffic& traffic);
/// The XXH3-128 hash of its shape and contents.
std::string digest_of_traffic(const Traffic& traffic);
/// Checks it against the hints, as `load_traffic` does a file.
LoadedTraffic traffic_from_memory(std::shared_ptr<const Traffic> traffic, const TrafficHints& hints);

}  // namespace moecarlo
