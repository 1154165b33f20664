#include "ir/composites.hpp"

#include <numbers>

#include "base/error.hpp"
#include "ir/build.hpp"
#include "ir/function.hpp"

namespace plait::ir {
namespace {

Value like(const Value& x, double value) { return scalar(x.dtype(), value); }
Value exp(const Value& x) { return unary(UnaryOp::exp, x); }
Value log(const Value& x) { return unary(UnaryOp::log, x); }
Value sum(const Value& x, const AxisList& axes) { return reduce(BinaryOp::add, x, axes, true); }

/// A composite of one float operand, which `body` gets widened.
Value float_composite(const std::string& kind, const Value& x,
                      const std::function<Value(const Value&)>& body) {
  if (!is_float(x.dtype())) {
    fail("{}{} of {}: the operand must be a float", message_prefix(OriginScope::current()), kind,
         to_string(x.type()));
  }
  const auto trace = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    return {cast(body(cast(operands[0], widened(x.dtype()))), x.dtype())};
  };
  return composite(kind, {x}, trace).front();
}

/// `x` less its maximum, so that no exponential overflows.
Value below_maximum(const Value& x, const AxisList& axes) {
  return x - reduce(BinaryOp::max, x, axes, true);
}

/// log(1 + x), which stays accurate where 1 + x rounds: the quotient undoes that rounding.
Value log_one_plus(const Value& x) {
  const Value rounded = x + like(x, 1);
  const Value kept = rounded - like(x, 1);
  return select(compare(CompareOp::equal, kept, like(x, 0)), x, log(rounded) * (x / kept));
}

}  // namespace

std::vector<Value> composite(
    std::string kind, const std::vector<Value>& operands,
    const std::function<std::vector<Value>(const std::vector<Value>&)>& trace) {
  std::vector<Value> parameters;
  parameters.reserve(operands.size());
  for (const Value& operand : operands) parameters.push_back(parameter("", operand.type()));
  auto body = std::make_shared<const Function>(parameters, trace(parameters));
  return results_of(make_node(Composite{std::move(kind), std::move(body)}, operands));
}

const Composite* as_composite(const Value& value, std::string_view kind) {
  const auto* op = value.as<Composite>();
  return op != nullptr && op->kind == kind ? op : nullptr;
}

Value relu(const Value& x) {
  const auto trace = [](const std::vector<Value>& operands) -> std::vector<Value> {
    return {binary(BinaryOp::max, operands[0], like(operands[0], 0))};
  };
  return composite("relu", {x}, trace).front();
}

Value sigmoid(const Value& x) {
  return float_composite("sigmoid", x,
                         [](const Value& v) { return like(v, 1) / (like(v, 1) + exp(-v)); });
}

Value softplus(const Value& x) {
  return float_composite("softplus", x, [](const Value& v) {
    return binary(BinaryOp::max, v, like(v, 0)) + log_one_plus(exp(-unary(UnaryOp::abs, v)));
  });
}

Value gelu(const Value& x) {
  return float_composite("gelu", x, [](const Value& v) {
    const Value erf = unary(UnaryOp::erf, v * like(v, 1 / std::numbers::sqrt2));
    return v * like(v, 0.5) * (erf + like(v, 1));
  });
}

Value gelu_tanh(const Value& x) {
  return float_composite("gelu_tanh", x, [](const Value& v) {
    constexpr double linear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    constexpr double cubic = 0.044715 * linear;
    const Value tanh = unary(UnaryOp::tanh, v * (v * v * like(v, cubic) + like(v, linear)));
    return v * like(v, 0.5) * (tanh + like(v, 1));
  });
}

Value softmax(const Value& x, const AxisList& axes) {
  return float_composite("softmax", x, [&](const Value& v) {
    const Value weights = exp(below_maximum(v, axes));
    return weights * (like(v, 1) / sum(weights, axes));
  });
}

Value log_softmax(const Value& x, const AxisList& axes) {
  return float_composite("log_softmax", x, [&](const Value& v) {
    const Value shifted = below_maximum(v, axes);
    return shifted - log(sum(exp(shifted), axes));
  });
}

Value standardize(const Value& x, const AxisList& axes, double epsilon) {
  return float_composite("standardize", x, [&](const Value& v) {
    const Value centered = v - mean(v, axes, true);
    const Value variance = mean(centered * centered, axes, true);
    return centered * (like(v, 1) / unary(UnaryOp::sqrt, variance + like(v, epsilon)));
  });
}

}  // namespace plait::ir
