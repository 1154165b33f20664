#pragma once

#include <span>
#include <vector>

#include "ir/function.hpp"
#include "ir/node_table.hpp"

namespace plait::rewrite {

/// Operand `position` of `consumer`; or, if that is null, result `position` of the function.
struct Use {
  const ir::Node* consumer = nullptr;
  int position = 0;

  bool operator==(const Use&) const = default;
};

/// Where each value of a function is used. The function must outlive this.
class Uses {
 public:
  explicit Uses(const ir::Function& f);

  /// The consumers in the function's order, then the results. `x * x` uses `x` twice.
  [[nodiscard]] std::span<const Use> of(const ir::Value& value) const;
  [[nodiscard]] int count(const ir::Value& value) const;
  [[nodiscard]] bool is_result(const ir::Value& value) const;

 private:
  /// Counts the function's values from 1. Any other value is 0, which has no uses.
  [[nodiscard]] std::size_t number_of(const ir::Value& value) const;

  ir::NodeTable<std::size_t> first_numbers_;
  /// The uses of the value `n` are those from `starts_[n]` to before `starts_[n + 1]`.
  std::vector<std::size_t> starts_;
  std::vector<Use> uses_;
};

}  // namespace plait::rewrite
