#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

#include "ir/node.hpp"

namespace plait::ir {

/// A `T` for every node, which starts as `T{}` and never moves. It keeps no node alive.
///
/// Entries lie in pages, by serial number. A walk meets nodes in nearly the order in which they
/// were made, so it stays in the cache where a hash of their addresses would miss it at every node.
template <class T>
class NodeTable {
 public:
  T& operator[](const Node& node) {
    return pages_[node.serial() / page_size][node.serial() % page_size];
  }

  const T& operator[](const Node& node) const {
    static const T untouched = {};
    const auto page = pages_.find(node.serial() / page_size);
    return page == pages_.end() ? untouched : page->second[node.serial() % page_size];
  }

 private:
  /// Longer pages need fewer allocations, and waste more on a graph whose nodes are far apart.
  static constexpr std::uint64_t page_size = 16;

  std::unordered_map<std::uint64_t, std::array<T, page_size>> pages_;
};

}  // namespace plait::ir
