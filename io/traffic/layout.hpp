#pragma once

#include <optional>

#include "io/traffic/traffic.hpp"

namespace moecarlo {

/// What the user says that a file's axes or columns are: the key `traffic_layout`.
class StatedLayout {
 public:
  /// From axes, such as "step layer expert", or columns, such as "layer=blk count=3". Empty text states nothing.
  explicit StatedLayout(std::string_view text);

  [[nodiscard]] int rank() const { return static_cast<int>(axes_.size()); }
  [[nodiscard]] bool has_axis(std::string_view name) const;
  /// Nothing if it states no axes.
  [[nodiscard]] std::optional<bool> counts_slots() const;
  /// Counts as [rank, step, layer, expert] or picks as [request, token, layer, pick], with 1 for an axis that is
  /// lacking.
  [[nodiscard]] Array arranged(Array array) const;

  /// Gives the stated columns their usual names, and takes away others that have those.
  void rename_columns(Contents& contents, TrafficHints& hints) const;

 private:
  std::vector<std::string> axes_;
  std::map<std::string, std::string> columns_;  ///< by role
};

}  // namespace moecarlo
