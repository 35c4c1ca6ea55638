#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <unordered_map>

namespace moecarlo {

/// The blocks of finished prompts that a rank still has. The least recently used goes first.
class PrefixCache {
 public:
  /// How many of a prompt's first blocks are here.
  [[nodiscard]] size_t shared_blocks(std::span<const uint64_t> prompt) const {
    size_t count = 0;
    while (count < prompt.size() && places_.contains(prompt[count])) ++count;
    return count;
  }

  /// A block is of no use without those before it, so a prompt's last is the first to go.
  void keep(std::span<const uint64_t> prompt) {
    for (size_t left = prompt.size(); left-- > 0;) {
      const auto [place, is_new] = places_.try_emplace(prompt[left]);
      if (is_new) place->second = by_use_.insert(by_use_.begin(), prompt[left]);
      by_use_.splice(by_use_.begin(), by_use_, place->second);
    }
  }

  void shrink_to(double blocks) {
    while (!by_use_.empty() && static_cast<double>(by_use_.size()) > blocks) {
      places_.erase(by_use_.back());
      by_use_.pop_back();
    }
  }

 private:
  std::list<uint64_t> by_use_;
  std::unordered_map<uint64_t, std::list<uint64_t>::iterator> places_;
};

}  // namespace moecarlo
