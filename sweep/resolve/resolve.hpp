#pragma once

#include "io/keys/settings.hpp"
#include "sweep/resolve/inputs.hpp"

// From the keys that were given to all keys, checked against each other.
namespace moecarlo {

/// Keys from words such as "ep=8 top_k=2". A later word overrides an earlier one.
Row parse_keys(std::string_view words);

/// A point with these keys given and nothing resolved.
Point given_point(const Row& keys);
/// The keys that were given.
Row given_keys(const Point& point);

/// Fills the model's shape, from the model and then the traffic, as far as they show it.
void resolve_shape(Point& point, Inputs& inputs);
/// Fills and checks the sampling keys that are missing, and sets the `samples_id`. Without `read_files`, traffic
/// and placement files are taken to have been checked before.
void resolve_sampling(Point& point, Inputs& inputs, bool read_files = true);
/// Works out afresh the time keys that were not given.
void resolve_time(Point& point, Inputs& inputs);

Point resolve(const Row& keys, Inputs& inputs);
/// Every point of the sweep, in order.
std::vector<Point> expand(const Sweep& sweep, Inputs& inputs);

/// A hash of all that decides a point's results.
std::string point_id(const Point& point, const Documents& documents);

}  // namespace moecarlo
