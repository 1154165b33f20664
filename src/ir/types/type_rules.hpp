#pragma once

#include "ir/node.hpp"

namespace plait::ir {

struct Inferred {
  std::vector<Type> types;
  /// What the rule needs of the symbols and could not prove.
  std::vector<Check> checks;
};

/// The result types of `op` on `operands`. Throws `Error`, naming `origin`, the op, the operands'
/// types and the broken rule, if they can never fit.
Inferred infer(const Op& op, const std::vector<Value>& operands, const Origin& origin);

}  // namespace plait::ir
