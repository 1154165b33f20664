#include "optimize/simplify/simplify.hpp"

#include <algorithm>
#include <cmath>

#include "ir/build.hpp"
#include "optimize/layout/views.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using namespace rewrite;
using ir::Shape;
using ir::Value;

auto just(const Pattern& x) {
  return [x](const Match& match) { return match[x]; };
}

// Arithmetic.

/// `1 / divisor`, if the divisor is a power of two whose reciprocal its dtype holds.
std::optional<Scalar> exact_reciprocal(const Value& divisor) {
  const std::optional<Scalar> value = ir::uniform_value(divisor);
  int exponent = 0;
  if (!value || !is_float(value->dtype())) return std::nullopt;
  if (std::abs(std::frexp(value->to_double(), &exponent)) != 0.5) return std::nullopt;
  const Scalar reciprocal = Scalar::from_double(value->dtype(), 1 / value->to_double());
  if (reciprocal.to_double() * value->to_double() != 1) return std::nullopt;
  return reciprocal;
}

/// Whether a cast from `from` to `to` loses nothing that the cast back would need.
bool survives_cast(DType from, DType to) {
  if (from == to || from == DType::boolean) return true;
  if (is_integer(from) && is_integer(to)) return byte_size(to) >= byte_size(from);
  return is_float(to) && byte_size(to) > byte_size(from);
}

/// In 16 bits, one rounding more or less would show.
bool rounds_finely(const Value& x) { return x.dtype() == DType::f32 || x.dtype() == DType::f64; }

std::vector<Rule> arithmetic_rules() {
  using enum BinaryOp;
  const Pattern x = any();
  const Pattern y = any();
  const Pattern condition = any();
  const Pattern above_one = binary(add, unary(UnaryOp::exp, y), uniform(1));
  return {
      {"multiply_by_one", binary(mul, x, uniform(1)), just(x)},
      {"divide_by_one", binary(div, x, uniform(1)), just(x)},
      // -0 + 0 is 0, so for floats only -0 adds nothing.
      {"add_negative_zero", binary(add, x, uniform(-0.0)), just(x)},
      {"subtract_zero", binary(sub, x, uniform(0)), just(x)},
      {"power_of_one", binary(pow, x, uniform(1)), just(x)},
      {"square", binary(pow, x, uniform(2)),
       [=](const Match& match) { return match[x] * match[x]; }},
      {"cube", binary(pow, x.where(rounds_finely), uniform(3)),
       [=](const Match& match) { return match[x] * match[x] * match[x]; }},
      // The denominator is at least 1, so its reciprocal cannot overflow.
      {"multiply_by_sigmoid",
       binary(mul, x.where(rounds_finely), single_use(binary(div, uniform(1), above_one))),
       [=](const Match& match) { return match[x] / match[above_one]; }},
      {"divide_by_power_of_two", binary(div, x, y),
       [=](const Match& match) -> Replacement {
         const std::optional<Scalar> reciprocal = exact_reciprocal(match[y]);
         if (!reciprocal) return std::nullopt;
         return match[x] * ir::constant(*reciprocal);
       }},
      {"negate_twice", unary(UnaryOp::neg, unary(UnaryOp::neg, x)), just(x)},
      {"invert_twice", unary(UnaryOp::bit_not, unary(UnaryOp::bit_not, x)), just(x)},
      {"select_always", op<ir::Select>(uniform(1), x, y), just(x)},
      {"select_never", op<ir::Select>(uniform(0), x, y), just(y)},
      {"select_either", op<ir::Select>(condition, x, x), just(x)},
      {"cast_and_back", op<ir::Cast>(op<ir::Cast>(x)),
       [=](const Match& match) -> Replacement {
         const DType dtype = match[x].dtype();
         const DType between = match.root().operand(0).dtype();
         if (match.root().dtype() != dtype || !survives_cast(dtype, between)) return std::nullopt;
         return match[x];
       }},
  };
}

// Movement.

bool is_all(const Shape& numbers, std::int64_t value) {
  return std::ranges::all_of(numbers, [&](const ir::Expr& number) { return number == value; });
}

/// Whether `x` is its first operand.
bool changes_nothing(const Value& x) {
  if (x.node->operands().empty() || x.type() != x.operand(0).type()) return false;
  if (const auto* op = x.as<ir::Permute>()) return std::ranges::is_sorted(op->order);
  if (const auto* op = x.as<ir::Slice>()) return is_all(op->starts, 0) && is_all(op->steps, 1);
  if (const auto* op = x.as<ir::Pad>()) return is_all(op->before, 0);
  return x.as<ir::Reshape>() || x.as<ir::Expand>() || x.as<ir::Concat>() || x.as<ir::Cast>() ||
         x.as<ir::Bitcast>();
}

bool is_reshape_in_effect(const Value& permute) {
  return moves_only_unit_axes(permute.operand(0).shape(), permute.as<ir::Permute>()->order);
}

Value merged_slices(const Value& outer) {
  const Value& inner = outer.operand(0);
  const ir::Slice& first = *inner.as<ir::Slice>();
  ir::Slice both = *outer.as<ir::Slice>();
  for (int axis = 0; axis < outer.rank(); ++axis) {
    // The step between fewer than two positions means nothing, and may be large enough to overflow.
    const auto step_of = [&](const ir::Slice& op) {
      return sym::prove_less_equal(op.shape[axis], 1) ? 1 : op.steps[axis];
    };
    both.starts[axis] = first.starts[axis] + both.starts[axis] * step_of(first);
    both.steps[axis] = step_of(both) * step_of(first);
  }
  return ir::make(std::move(both), {inner.operand(0)});
}

Replacement without_empty_parts(const Match& match) {
  const int axis = match.root().as<ir::Concat>()->axis;
  std::vector<Value> parts = match.root().node->operands();
  const auto is_empty = [&](const Value& part) { return part.shape()[axis] == 0; };
  if (std::erase_if(parts, is_empty) == 0 || parts.empty()) return std::nullopt;
  return ir::concat(parts, axis);
}

std::vector<Rule> movement_rules() {
  const Pattern x = any();
  const Pattern inner_permute = op<ir::Permute>();
  return {
      {"drop_identity", any().where(changes_nothing),
       [](const Match& match) { return match.root().operand(0); }},
      {"merge_reshapes", op<ir::Reshape>(op<ir::Reshape>(x)),
       [=](const Match& match) { return ir::reshape(match[x], match.root().shape()); }},
      {"merge_permutes", op<ir::Permute>(inner_permute),
       [=](const Match& match) {
         return permuted(match[inner_permute], match.root().as<ir::Permute>()->order);
       }},
      {"merge_expands", op<ir::Expand>(op<ir::Expand>(x)),
       [=](const Match& match) { return ir::broadcast_to(match[x], match.root().shape()); }},
      {"merge_slices", op<ir::Slice>(op<ir::Slice>()),
       [](const Match& match) { return merged_slices(match.root()); }},
      {"permute_as_reshape", op<ir::Permute>(x).where(is_reshape_in_effect),
       [=](const Match& match) { return reshaped(match[x], match.root().shape()); }},
      {"drop_empty_parts", op<ir::Concat>(), without_empty_parts},
  };
}

// Broadcasts.

bool has_one_element(const Value& x) { return is_all(x.shape(), 1); }

/// The smallest shape to which all the sources of an op's expanded operands broadcast.
Shape shape_before_expansion(const std::vector<Value>& sources, const Shape& result) {
  Shape shape(result.size(), 1);
  for (const Value& source : sources) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const ir::Expr& extent = source.shape()[axis];
      if (extent == 1 || extent == shape[axis]) continue;
      shape[axis] = shape[axis] == 1 ? extent : result[axis];
    }
  }
  return shape;
}

Replacement computed_before_expansion(const Match& match) {
  const Value& root = match.root();
  std::vector<Value> sources;
  for (const Value& operand : root.node->operands()) {
    if (operand.as<ir::Expand>() == nullptr) return std::nullopt;
    sources.push_back(operand.operand(0));
  }
  const Shape shape = shape_before_expansion(sources, root.shape());
  if (shape == root.shape()) return std::nullopt;
  for (Value& source : sources) source = ir::broadcast_to(source, shape);
  return ir::broadcast_to(ir::make(root.node->op(), std::move(sources)), root.shape());
}

std::vector<Rule> broadcast_rules() {
  const Pattern x = any().where(has_one_element);
  const auto is_view = [](const Value& value, const Facts&) {
    return ir::is_view(value.node->op());
  };
  return {
      {"view_of_uniform", Pattern(is_view, {op<ir::Expand>(x)}),
       [=](const Match& match) {
         const Shape& shape = match.root().shape();
         return ir::broadcast_to(reshaped(match[x], Shape(shape.size(), 1)), shape);
       }},
      {"compute_before_expanding", elementwise(), computed_before_expansion},
  };
}

}  // namespace

ir::Function simplify(const ir::Function& f, Control& control) {
  static const std::vector<Rule> rules =
      ir::joined(ir::joined(movement_rules(), arithmetic_rules()), broadcast_rules());
  return apply_rules(f, rules, control);
}

}  // namespace plait::optimize
