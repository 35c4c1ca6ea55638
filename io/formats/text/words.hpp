#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moecarlo {

/// Without white space, no-break spaces included, at either end.
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

/// Trimmed, in lower case, and with `_` for spaces and hyphens.
std::string plain_name(std::string_view text);

inline bool is_one_of(std::string_view word, std::span<const std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}
inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

/// The whole text as a number, whatever the locale.
std::optional<double> parse_number(std::string_view text);

/// The number in a label that ends in one, such as "layer_3" or "3", and the text before it.
std::optional<std::pair<std::string_view, int64_t>> split_label(std::string_view label);

/// Valid UTF-8, with `?` in place of each bad byte.
std::string valid_utf8(std::string_view text);
/// A user's text made safe for a terminal.
std::string printable(std::string_view text);
/// The same, cut to a length that suits a message, and in quotes.
std::string shorten(std::string_view text);
std::string quote(std::string_view text);
/// One word for a POSIX shell.
std::string shell_word(std::string_view text);

/// "; did you mean 'name'?" for the nearest of the names.
std::string suggestion(std::string_view word, std::span<const std::string_view> names);

/// Such as "3.2 s" or "1.5 h".
std::string duration_text(double seconds);

/// Such as "40,960".
std::string with_commas(int64_t number);

/// Such as "0.0123", "45.6" or "7,890": at least three figures, and no exponent for a large number.
std::string three_figures(double number);

/// "1 layer", "2 layers".
std::string counted(int64_t count, std::string_view noun);

}  // namespace moecarlo
