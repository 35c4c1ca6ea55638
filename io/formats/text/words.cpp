#include "io/formats/text/words.hpp"

#include <fmt/format.h>

#include <boost/locale/utf.hpp>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

namespace moecarlo {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      diagonal =
          std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kNoBreak = "\xC2\xA0";
  const auto blank = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
  while (!text.empty() && (blank(text.front()) || text.starts_with(kNoBreak)))
    text.remove_prefix(blank(text.front()) ? 1 : 2);
  while (!text.empty() && (blank(text.back()) || text.ends_with(kNoBreak)))
    text.remove_suffix(blank(text.back()) ? 1 : 2);
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    parts.push_back(text.substr(0, end));
  }
  parts.push_back(text);
  return parts;
}

std::string plain_name(std::string_view text) {
  std::string name(trim(text));
  for (char& c : name) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
    if (c == '-' || c == ' ') c = '_';
  }
  return name;
}

std::optional<double> parse_number(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<std::pair<std::string_view, int64_t>> split_label(std::string_view label) {
  const size_t start = label.find_last_not_of("0123456789") + 1;
  int64_t number = 0;
  if (std::from_chars(label.data() + start, label.data() + label.size(), number).ec != std::errc())
    return std::nullopt;
  return std::pair(label.substr(0, start), number);
}

std::string valid_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string result(text);
  for (auto at = result.begin(); at != result.end();) {
    const auto start = at;
    if (utf::is_valid_codepoint(utf::utf_traits<char>::decode(at, result.end()))) continue;
    *start = '?';
    at = start + 1;
  }
  return result;
}

std::string printable(std::string_view text) {
  std::string result = valid_utf8(text);
  std::ranges::replace_if(
      result, [](char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7F'; }, '?');
  return result;
}

std::string shorten(std::string_view text) {
  constexpr size_t kLongest = 200;
  return printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

std::string quote(std::string_view text) { return "'" + shorten(text) + "'"; }

std::string shell_word(std::string_view text) {
  constexpr std::string_view kSafe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@%";
  if (!text.empty() && text.find_first_not_of(kSafe) == std::string_view::npos) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

std::string suggestion(std::string_view word, std::span<const std::string_view> names) {
  word = word.substr(0, 64);
  const auto distance = [&](std::string_view name) {
    const bool part = word.size() > 2 && name.find(word) != std::string_view::npos;
    return std::pair(std::min(edit_distance(word, name), part ? size_t{2} : SIZE_MAX), edit_distance(word, name));
  };
  return fmt::format("; did you mean '{}'?", std::ranges::min(names, {}, distance));
}

std::string duration_text(double seconds) {
  if (seconds < 90) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 1 : 0);
  return seconds < 5400 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

std::string with_commas(int64_t number) { return fmt::format("{}", fmt::group_digits(number)); }

std::string three_figures(double number) {
  constexpr double kLeastWhole = 100;
  return number >= kLeastWhole && std::isfinite(number) ? with_commas(std::llround(number))
                                                        : fmt::format("{:.3g}", number);
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace moecarlo
