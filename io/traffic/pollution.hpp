#pragma once

#include "io/traffic/traffic.hpp"

// Signs that a recording holds something other than the traffic that was served.
namespace moecarlo {

/// Whether every token picks the last expert in every layer, as when a shared expert is fused into the exchange.
/// `routed_picks` does not count that pick, and is 0 if unknown.
bool has_shared_expert(const Traffic& traffic, int routed_picks);
/// Takes away the last expert, and from a trace's tokens their pick of it.
void drop_shared_expert(Traffic& traffic, LoadedTraffic& loaded);

/// Warns of each sign. Under `hints.clean`, first drops what is plainly not traffic.
void check_pollution(Traffic& traffic, const TrafficHints& hints, LoadedTraffic& loaded);

}  // namespace moecarlo
