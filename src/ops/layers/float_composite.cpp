#include "ops/layers/float_composite.hpp"

#include "ir/composite.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"

namespace plait::ops {

Value float_composite(const std::string& kind, const Value& x,
                      const std::function<Value(const Value&)>& body, const AxisList& axes) {
  require_rule(is_float(x.dtype()), kind, {x}, "the operand must be a float");
  const auto trace = [&](const Values& operands) -> Values { return {widely(operands[0], body)}; };
  return composite(kind, {x}, trace, axes).front();
}

}  // namespace plait::ops
