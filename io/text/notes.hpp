#pragma once

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace moecarlo {

/// What the user should be told beside a result, each thing once. Any thread may add to it.
class Notes {
 public:
  void note(const std::string& text) { add("note: " + text); }
  void warn(const std::string& text) { add("warning: " + text); }
  /// An assumption that flatters or decides a result.
  void assume(const std::string& text) { add("assumes: " + text); }

  /// The lines that have not been taken yet.
  std::vector<std::string> take() {
    const std::scoped_lock lock(mutex_);
    return {lines_.begin() + std::exchange(taken_, std::ssize(lines_)), lines_.end()};
  }
  [[nodiscard]] std::vector<std::string> all() const {
    const std::scoped_lock lock(mutex_);
    return lines_;
  }

  /// A line that another Notes gave.
  void add(std::string line) {
    constexpr size_t kMost = 100;
    const std::scoped_lock lock(mutex_);
    if (lines_.size() == kMost) line = "note: further notes are left out";
    if (lines_.size() <= kMost && std::ranges::find(lines_, line) == lines_.end())
      lines_.push_back(std::move(line));
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> lines_;
  std::ptrdiff_t taken_ = 0;
};

}  // namespace moecarlo
