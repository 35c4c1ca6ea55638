#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace moecarlo {

/// Something that the user should be told beside a result.
struct Note {
  enum class Kind : uint8_t {
    kNote,
    kWarning,
    kAssumption,  ///< one that flatters or decides a result
  };
  Kind kind = Kind::kNote;
  std::string code;  ///< names the cause for programs, and stays when the text is reworded
  std::string text;

  /// "note", "warning" or "assumes".
  [[nodiscard]] std::string_view kind_name() const;
  static Kind kind_named(std::string_view name);
  /// As it is printed.
  [[nodiscard]] std::string line() const;
};

/// Collects notes, each once. Any thread may add to it.
class Notes {
 public:
  /// Beyond this many with one code, a last one says that the rest are left out. No code can crowd out another.
  static constexpr size_t kMostPerCode = 20;

  void note(std::string code, std::string text) { add({Note::Kind::kNote, std::move(code), std::move(text)}); }
  void warn(std::string code, std::string text) { add({Note::Kind::kWarning, std::move(code), std::move(text)}); }
  void assume(std::string code, std::string text) {
    add({Note::Kind::kAssumption, std::move(code), std::move(text)});
  }
  /// Returns whether the list grew.
  bool add(Note note);

  /// Those that have not been taken yet.
  std::vector<Note> take();
  [[nodiscard]] std::vector<Note> all() const;

 private:
  mutable std::mutex mutex_;
  std::vector<Note> notes_;
  std::map<std::string, std::vector<std::string>> texts_;  ///< by code
  std::ptrdiff_t taken_ = 0;
};

}  // namespace moecarlo
