#include "io/formats/text/notes.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "sim/named.hpp"

namespace moecarlo {
namespace {

constexpr std::array<Named<Note::Kind>, 3> kNoteKinds{
    {{"note", Note::Kind::kNote}, {"warning", Note::Kind::kWarning}, {"assumes", Note::Kind::kAssumption}}};

}  // namespace

std::string_view Note::kind_name() const { return std::ranges::find(kNoteKinds, kind, &Named<Kind>::value)->name; }

Note::Kind Note::kind_named(std::string_view name) { return find_named(kNoteKinds, name).value; }

std::string Note::line() const { return fmt::format("{}: {}", kind_name(), text); }

bool Notes::add(Note note) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string>& texts = texts_[note.code];
  if (texts.size() > kMostPerCode || std::ranges::count(texts, note.text) > 0) return false;
  if (texts.size() == kMostPerCode)
    note.text = fmt::format("further notes of this sort ({}) are left out", note.code);
  texts.push_back(note.text);
  notes_.push_back(std::move(note));
  return true;
}

std::vector<Note> Notes::take() {
  const std::scoped_lock lock(mutex_);
  return {notes_.begin() + std::exchange(taken_, std::ssize(notes_)), notes_.end()};
}

std::vector<Note> Notes::all() const {
  const std::scoped_lock lock(mutex_);
  return notes_;
}

}  // namespace moecarlo
