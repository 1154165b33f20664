#pragma once

#include <unordered_map>
#include <vector>

#include "ir/function.hpp"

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
  [[nodiscard]] const std::vector<Use>& of(const ir::Value& value) const;
  [[nodiscard]] int count(const ir::Value& value) const;
  [[nodiscard]] bool is_result(const ir::Value& value) const;

 private:
  std::unordered_map<ir::Value, std::vector<Use>> uses_;
};

}  // namespace plait::rewrite
