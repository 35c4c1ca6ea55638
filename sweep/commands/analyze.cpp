#include "sweep/commands/analyze.hpp"

#include <unordered_set>

#include "io/text/files.hpp"
#include "sweep/resolve/resolve.hpp"
#include "sweep/run/shards.hpp"

namespace moecarlo {
namespace {

/// Files that are named again are read again, since they may have changed.
void forget_named_files(const Settings& time_keys, Documents& documents) {
  for (const Field key : {Field("hardware"), Field("baseline")}) {
    if (!time_keys.has(key)) continue;
    for (const double name : time_keys.values(key)) {
      if (std::error_code ignored; !fs::exists(interned(name), ignored)) continue;
      documents.hardware.erase(interned(name));
      documents.baselines.erase(interned(name));
      documents.digests.erase(interned(name));
    }
  }
}

Settings time_settings_of(const Point& point) {
  Settings settings;
  for (const Field key : fields_of(Role::kTime)) {
    if (point.was_given(key) && point.row.has(key)) settings.set(key, {point.row[key]});
  }
  return settings;
}

/// Stored points that differ only in keys that are now overridden become one.
std::vector<Point> with_time_keys(const std::vector<Point>& stored, const Settings& time_keys, Inputs& inputs) {
  std::vector<Point> points;
  std::unordered_set<std::string> seen;
  for (const Point& old : stored) {
    Settings settings = time_settings_of(old);
    settings.overlay(time_keys);
    if (!seen.insert(fmt::format("{} {} {} {}", old.samples_id, old.row["model"], old.row["engine"],
                                 to_toml({{settings, ""}})))
             .second)
      continue;
    check_point_count(static_cast<double>(points.size()) + settings.count());
    settings.for_each([&](const Row& keys) {
      Point& point = points.emplace_back(old);
      for (const Field key : fields_of(Role::kTime)) {
        point.row[key] = keys[key];
        point.given[key.index] = keys.has(key);
      }
      point.index = std::ssize(points) - 1;
      resolve_time(point, inputs);
    });
  }
  return points;
}

/// A case for each point, since the new keys need not form a product with the old.
std::string sweep_of(std::span<const Point> points) {
  Sweep sweep(points.size());
  for (size_t i = 0; i < points.size(); ++i) {
    const Row keys = given_keys(points[i]);
    for (const Field key : all_keys()) {
      if (keys.has(key)) sweep[i].settings.set(key, {keys[key]});
    }
  }
  return to_toml(sweep);
}

}  // namespace

Study reprice(const fs::path& result, const Settings& time_keys, Inputs& inputs, Execution how) {
  for (const Field key : fields_of(Role::kSampling)) {
    if (time_keys.has(key))
      refuse("{} changes the samples, so it needs a new run; only time keys can price stored ones", key->name);
  }
  ResultReader file(result);
  inputs.documents() = file.provenance().documents;
  forget_named_files(time_keys, inputs.documents());
  std::vector<Point> points = file.take_points();
  how.provenance = file.provenance();
  if (!time_keys.empty()) {
    points = with_time_keys(points, time_keys, inputs);
    if (!how.output.empty()) how.provenance = take_shard(points, {}, sweep_of(points), inputs.documents());
  }
  Study study(std::move(points), inputs);
  if (how.by_layer != nullptr) how.by_layer->resize(study.points.size());
  how.sources = {&file};
  how.other_inputs = {result};
  how.accept_upper_bounds = true;
  if (execute(study, inputs, std::move(how)).baseline_sets_sampled > 0) {
    inputs.notes().note("the file did not hold the baseline's own configuration, so that alone was sampled");
  }
  return study;
}

}  // namespace moecarlo
