#pragma once

#include <bit>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "sim/stream.hpp"

namespace moecarlo {

/// Extends a key by the exact values of an array.
inline StreamKey hashed(StreamKey key, std::span<const double> values) {
  for (const double value : values) key.value = mix(key.value ^ std::bit_cast<uint64_t>(value));
  return key;
}

/// Remembers the latest results of a pure function, for any number of threads. The function must not itself wait
/// for parallel work.
template <class Value>
class Memo {
 public:
  /// Holds results whose sizes, as given to `get`, sum to `capacity`.
  explicit Memo(size_t capacity) : capacity_(capacity) {}

  template <class Compute>
  std::shared_ptr<const Value> get(StreamKey key, const Compute& compute, size_t size = 1) {
    const std::shared_ptr<Entry> entry = touch(key.value, size);
    const std::scoped_lock lock(entry->mutex);
    if (!entry->value) entry->value = std::make_shared<const Value>(compute());
    return entry->value;
  }

 private:
  struct Entry {
    uint64_t key = 0;
    size_t size = 0;
    std::mutex mutex;
    std::shared_ptr<const Value> value;
  };
  using Entries = std::list<std::shared_ptr<Entry>>;

  std::shared_ptr<Entry> touch(uint64_t key, size_t size) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) {
      recent_.splice(recent_.begin(), recent_, found->second);
      return recent_.front();
    }
    for (held_ += size; held_ > capacity_ && !recent_.empty(); recent_.pop_back()) {
      held_ -= recent_.back()->size;
      index_.erase(recent_.back()->key);
    }
    recent_.push_front(std::make_shared<Entry>());
    recent_.front()->key = key;
    recent_.front()->size = size;
    index_[key] = recent_.begin();
    return recent_.front();
  }

  size_t capacity_;
  size_t held_ = 0;
  std::mutex mutex_;
  Entries recent_;
  std::unordered_map<uint64_t, typename Entries::iterator> index_;
};

}  // namespace moecarlo
