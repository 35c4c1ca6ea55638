#pragma once

#include <optional>

#include "io/formats/containers/array.hpp"

namespace moecarlo {

/// Arrays of one rank whose names differ only in their numbers, such as layer_0 and layer_1; or one array alone.
struct Family {
  struct Member {
    std::vector<int64_t> numbers;  ///< those in its name, with one that it calls a layer last
    Array array;
  };
  std::string pattern;          ///< the name, plain, with `#` for each number
  std::vector<Member> members;  ///< in order of their numbers

  [[nodiscard]] const Array& first() const { return members.front().array; }
  [[nodiscard]] bool mentions(std::string_view word) const { return pattern.find(word) != std::string::npos; }
  /// Whether a word in the pattern calls one of its numbers a layer.
  [[nodiscard]] bool names_layers() const;
  /// The last part of the pattern that is not a bare number.
  [[nodiscard]] std::string_view stem() const;
  [[nodiscard]] std::string title() const;
  /// The member's last number among those that vary in the family, and the one before it.
  [[nodiscard]] std::pair<int64_t, std::optional<int64_t>> coordinates(const Member& member) const;

  std::vector<size_t> axes;  ///< which of the numbers are coordinates
};

/// The numbers in a name, with the one that it calls a layer last. Empty if it calls none a layer.
std::vector<int64_t> numbers_ending_in_layer(std::string_view name);

/// Also makes rows out of single numbers with two numbers in their names, as from {"layer": {"expert": count}}.
std::vector<Family> find_families(const Contents& contents);

/// Where the file gives the layer of each record or member, and not of an axis, cuts the family into members of one
/// layer each, numbered by their batch and their layer. Any other family comes back as it is.
Family cut_by_layer(const Contents& contents, Family family);

}  // namespace moecarlo
