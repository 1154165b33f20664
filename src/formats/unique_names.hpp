#pragma once

#include <map>
#include <string>

namespace plait {

/// Hands out each name once.
class UniqueNames {
 public:
  /// `wanted` if it is free, and otherwise the first free one of "wanted_2", "wanted_3" and so on.
  std::string take(const std::string& wanted) {
    const auto [entry, is_free] = last_suffix_.emplace(wanted, 1);
    if (is_free) return wanted;
    while (true) {
      std::string name = wanted + "_" + std::to_string(++entry->second);
      if (last_suffix_.emplace(name, 1).second) return name;
    }
  }

  [[nodiscard]] bool is_taken(const std::string& name) const { return last_suffix_.contains(name); }

 private:
  std::map<std::string, int> last_suffix_;
};

}  // namespace plait
