#include "ops/detach.hpp"

#include "ir/composite.hpp"

namespace plait::ops {

Value detach(const Value& x) {
  return ir::composite("detach", {x}, [](const Values& operands) { return operands; }).front();
}

}  // namespace plait::ops
