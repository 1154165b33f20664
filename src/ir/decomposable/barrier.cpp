#include "ir/types/type_checker.hpp"

namespace plait::ir {

std::vector<Type> Barrier::infer(TypeChecker& checker) {
  checker.require(!checker.operands().empty(), "it takes at least one operand");
  return types_of(checker.operands());
}

std::vector<Value> Barrier::decompose(const std::vector<Value>& operands) { return operands; }

}  // namespace plait::ir
