#pragma once

#include <set>

#include "io/formats/text/notes.hpp"

namespace moecarlo {

/// Writes notes to stderr, each once.
class NotePrinter {
 public:
  /// Keeps a reference to `notes`.
  NotePrinter(const Notes& notes, bool all_assumptions) : notes_(&notes), all_assumptions_(all_assumptions) {}

  /// With the warnings so far, which may be a reason not to wait.
  void print_early(const Note& note);
  /// Warnings come last, where they are seen.
  void print_rest();

 private:
  void print(const Note& note);
  void print_all(Note::Kind kind);
  void print_main_assumptions();

  const Notes* notes_;
  bool all_assumptions_;
  std::set<std::string> printed_;
};

}  // namespace moecarlo
