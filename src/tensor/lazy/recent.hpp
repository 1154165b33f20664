#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

namespace plait::tensor {

/// The limits of a cache: enough for the distinct programs of any loop, and little to leave behind.
struct CacheLimits {
  std::size_t most_entries = 256;
  std::size_t most_bytes = std::size_t{1} << 30;
  /// So many stay however large they are.
  std::size_t fewest_entries = 1;
};

/// A map that forgets the entries that were used longest ago. It has no lock of its own.
template <class T>
class Recent {
 public:
  explicit Recent(CacheLimits limits = {}) : limits_(limits) {}
  Recent(const Recent&) = delete;
  Recent& operator=(const Recent&) = delete;
  ~Recent() = default;

  /// Null if there is none.
  std::shared_ptr<T> find(std::string_view key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return entries_.front().value;
  }

  /// Gives the entry of `key`: `value`, unless there is one already. `value` keeps `bytes` alive.
  std::shared_ptr<T> add(std::string key, std::shared_ptr<T> value, std::size_t bytes = 0) {
    if (std::shared_ptr<T> known = find(key)) return known;
    bytes += key.size();
    bytes_ += bytes;
    entries_.push_front({std::move(key), std::move(value), bytes});
    index_.emplace(entries_.front().key, entries_.begin());
    while (entries_.size() > limits_.most_entries ||
           (bytes_ > limits_.most_bytes && entries_.size() > limits_.fewest_entries)) {
      bytes_ -= entries_.back().bytes;
      index_.erase(entries_.back().key);
      entries_.pop_back();
    }
    return entries_.front().value;
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<T> value;
    std::size_t bytes;
  };

  CacheLimits limits_;
  /// The one that was used last comes first.
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, typename std::list<Entry>::iterator> index_;
  std::size_t bytes_ = 0;
};

}  // namespace plait::tensor
