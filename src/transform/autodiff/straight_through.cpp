#include "transform/autodiff/straight_through.hpp"

#include <unordered_map>

#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ops/detach.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::transform {
namespace {

using namespace ir;

bool is_quantization(const Value& x) {
  return x.node->operands().size() == 3 && (as_composite(x, "quantize") != nullptr ||
                                            as_composite(x, "quantize_to_nibbles") != nullptr);
}

bool is_dequantization(const Value& x) {
  return x.node->operands().size() == 3 && as_composite(x, "dequantize") != nullptr;
}

/// The value of `x`, with the derivative of `surrogate`.
Value with_derivative_of(const Value& x, const Value& surrogate) {
  const Type& type = x.type();
  const auto pick_one = [](std::size_t position) {
    return [position](const std::vector<Value>& all) { return std::vector{all[position]}; };
  };
  // The rule takes the two operands, the result and the two tangents.
  const Composite op = {.kind = "straight_through",
                        .body = trace_region({type, type}, pick_one(0)),
                        .jvp = trace_region({type, type, type, type, type}, pick_one(4))};
  return make(op, {x, surrogate});
}

/// Gives each quantized value a shadow: floats with the derivative that the integers are to have.
class Shadows {
 public:
  std::vector<Value> rebuilt(const NodePtr& node) {
    const Value y = {node, 0};
    if (is_quantization(y)) {
      if (is_float(y.operand(0).dtype())) shadows_.emplace(y, of_quantized(y));
      return {y};
    }
    const auto first = node->operands().empty() ? shadows_.end() : shadows_.find(y.operand(0));
    if (first == shadows_.end()) return results_of(node);
    const Value shadow = first->second;
    if (is_dequantization(y)) {
      const Value scale = cast(ops::detach(y.operand(1)), shadow.dtype());
      return {with_derivative_of(y, cast(shadow * scale, y.dtype()))};
    }
    if (const std::optional<Value> next = passed_on(y, shadow)) shadows_.emplace(y, *next);
    return results_of(node);
  }

 private:
  static Value of_quantized(const Value& integers) {
    const Value& x = integers.operand(0);
    const Value scale = ops::detach(integers.operand(1));
    const DType wide = widened(scale.dtype());
    const Value steps = cast(unary(UnaryOp::round, cast(x, scale.dtype()) / scale), wide);
    const Value is_in_range =
        compare(CompareOp::equal, steps + cast(integers.operand(2), wide), cast(integers, wide));
    return select(is_in_range, cast(x, wide) / cast(scale, wide), like(steps, 0));
  }

  /// The shadow of `y`, from that of its first operand.
  static std::optional<Value> passed_on(const Value& y, const Value& shadow) {
    const Op& op = y.node->op();
    if (is_view(op) || y.as<Gather>() != nullptr) {
      return make(op, joined({shadow}, rest_of(y.node->operands(), 1)));
    }
    if (y.as<Cast>() != nullptr && is_integer(y.dtype())) return shadow;
    const auto* clip = y.as<Binary>();
    if (clip == nullptr || (clip->kind != BinaryOp::max && clip->kind != BinaryOp::min)) {
      return std::nullopt;
    }
    return select(compare(CompareOp::equal, y, y.operand(0)), shadow, like(shadow, 0));
  }

  std::unordered_map<Value, Value> shadows_;
};

}  // namespace

Function with_straight_through_estimators(const Function& f) {
  const auto quantizes = [](const Node& node) {
    const auto* op = node.as<Composite>();
    return op != nullptr && op->kind.starts_with("quantize");
  };
  if (!any_node(f, quantizes)) return f;
  return rewrite::in_every_region(f, [](const Function& region) {
    Shadows shadows;
    return rewrite::rebuild(region, [&](const NodePtr& node, const Node& /*original*/) {
      return shadows.rebuilt(node);
    });
  });
}

std::optional<Value> before_fake_quantization(const Value& y) {
  const bool has_estimator =
      y.node->operands().size() == 2 && as_composite(y, "straight_through") != nullptr;
  const Value& floats = has_estimator ? y.operand(0) : y;
  if (!is_dequantization(floats) || !is_quantization(floats.operand(0))) return std::nullopt;
  return floats.operand(0).operand(0);
}

}  // namespace plait::transform
