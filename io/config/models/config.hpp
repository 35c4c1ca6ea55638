#pragma once

#include <set>

#include "io/config/keys/row.hpp"
#include "io/formats/text/json.hpp"

namespace moecarlo {

/// A model's config.json. It remembers which keys were asked for, so that the others can be reported.
class Config {
 public:
  using Names = std::initializer_list<std::string_view>;

  explicit Config(std::string_view text);
  Config(const Config&) = delete;
  Config& operator=(const Config&) = delete;
  ~Config() = default;

  /// The value of the first name that has one, in the language model's part or at the top; else null.
  [[nodiscard]] const Json& get(Names names) const { return *find(names).second; }
  [[nodiscard]] bool has(Names names) const { return !get(names).is_null(); }
  [[nodiscard]] bool is_true(Names names) const { return get(names) == true; }
  /// As plain_name gives it; empty if it is not text.
  [[nodiscard]] std::string word(Names names) const;
  /// The same from the top level alone, where the others prefer the language model's.
  [[nodiscard]] std::string outer_word(std::string_view name) const;
  /// A list of equal numbers, one for each layer, is that number. Unknown if it is absent, or if layers differ.
  [[nodiscard]] double number(Names names, int least = 0, int most = kLargestNumber) const;
  /// For a key whose absence has a meaning.
  [[nodiscard]] double number_or(Names names, double absent, int least = 0) const {
    return has(names) ? number(names, least) : absent;
  }
  /// Whether a list, or text such as "3,4,5", holds the number.
  [[nodiscard]] bool lists(Names names, int number) const;

  /// Records something that could not be understood.
  void doubt(std::string text) const { doubts_.insert(std::move(text)); }
  /// Those, and a line that names the unread keys that may bear on layers, experts or attention.
  [[nodiscard]] std::vector<std::string> doubts() const;

 private:
  static constexpr int kLargestNumber = 100'000'000;
  [[nodiscard]] std::pair<std::string_view, const Json*> find(Names names) const;

  Json top_;
  std::vector<const Json*> levels_;  ///< the objects that hold the language model's keys, innermost first
  mutable std::set<std::string, std::less<>> asked_;
  mutable std::set<std::string> doubts_;
};

std::string word_of(const Json& value);
/// Whether it is null, false, 0 or empty.
bool is_switched_off(const Json& value);
/// `parts` has spaces between.
bool contains_any(std::string_view text, std::string_view parts);
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace moecarlo
