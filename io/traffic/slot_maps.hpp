#pragma once

#include "io/traffic/families.hpp"
#include "io/traffic/traffic.hpp"

// Counts of slots become counts of experts through a map that stands beside them in the file.
namespace moecarlo {

class SlotMaps {
 public:
  /// Keeps pointers into `contents`.
  SlotMaps(const Contents& contents, const TrafficHints& hints);

  /// The map that `counts` must be read through, or null if they count experts. Asks if nothing shows which.
  /// `stated` is whether the user says that they count slots.
  [[nodiscard]] const Array* find(const Array& counts, std::optional<bool> stated) const;

  /// One layer's counts by expert.
  [[nodiscard]] std::vector<double> by_expert(std::span<const double> counts, std::span<const double> experts,
                                              int32_t layer) const;

 private:
  [[nodiscard]] const Array* nearest(const Array& counts) const;

  std::vector<const Array*> maps_;
  std::map<std::string, const Array*> by_place_;  ///< by the rest of a map's name, such as its record's number
  int experts_;
  bool has_placement_;
};

}  // namespace moecarlo
