#include "optimize/quantized/dequantized.hpp"

#include <algorithm>
#include <cmath>

#include "ir/build.hpp"
#include "optimize/weights/repetition.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// More nodes than any front end puts between codes and their use.
constexpr int longest_dequantization = 12;

std::optional<Dequantized> dequantized_within(const Value& x, int reach);

std::optional<Dequantized> dequantized_binary(const Value& x, BinaryOp op, int reach) {
  if (op == BinaryOp::sub) {
    std::optional<Dequantized> found = dequantized_within(x.operand(0), reach);
    if (!found || found->zero || found->scale) return std::nullopt;
    if (!ir::is_all_zeros(x.operand(1))) found->zero = x.operand(1);
    return found;
  }
  if (op != BinaryOp::mul) return std::nullopt;
  for (const int side : {0, 1}) {
    std::optional<Dequantized> found = dequantized_within(x.operand(side), reach);
    if (!found) continue;
    const Value& factor = x.operand(1 - side);
    found->scale = found->scale ? *found->scale * factor : factor;
    return found;
  }
  return std::nullopt;
}

std::optional<Dequantized> dequantized_concat(const Value& x, int axis, int reach) {
  std::vector<Dequantized> parts;
  std::vector<Value> codes;
  for (const Value& operand : x.node->operands()) {
    const std::optional<Dequantized> part = dequantized_within(operand, reach);
    if (!part || (!codes.empty() && part->codes.dtype() != codes[0].dtype())) return std::nullopt;
    parts.push_back(*part);
    codes.push_back(part->codes);
  }
  const auto gathered = [&](auto field, double neutral) -> std::optional<Value> {
    const auto has_one = [&](const Dequantized& part) { return (part.*field).has_value(); };
    if (std::ranges::none_of(parts, has_one)) return std::nullopt;
    std::vector<Value> values;
    values.reserve(parts.size());
    for (const Dequantized& part : parts) {
      values.push_back((part.*field).value_or(broadcast_to(like(x, neutral), part.codes.shape())));
    }
    return concat(values, axis);
  };
  return Dequantized{concat(codes, axis), gathered(&Dequantized::zero, 0),
                     gathered(&Dequantized::scale, 1)};
}

std::optional<Dequantized> dequantized_within(const Value& x, int reach) {
  if (reach == 0) return std::nullopt;
  if (x.as<ir::Cast>() != nullptr) {
    const DType from = x.operand(0).dtype();
    if (from == DType::boolean || byte_size(from) > 2) return std::nullopt;
    return Dequantized{x.operand(0)};
  }
  if (const auto* op = x.as<ir::Binary>()) return dequantized_binary(x, op->kind, reach - 1);
  if (const auto* op = x.as<ir::Concat>()) return dequantized_concat(x, op->axis, reach - 1);
  if (!is_view(x.node->op())) return std::nullopt;
  const std::optional<Dequantized> source = dequantized_within(x.operand(0), reach - 1);
  if (!source) return std::nullopt;
  return source->map([&](const Value& part) { return Value{with_operands(x.node, {part})}; });
}

/// Whether `test` holds for all that `x` is made of by the nodes that pass `keeps`.
bool holds_for_sources(const Value& x, bool (*keeps)(const Value&), bool (*test)(const Value&),
                       int reach = longest_dequantization) {
  const bool moves = is_view(x.node->op()) || x.as<ir::Concat>() != nullptr;
  if (reach == 0 || !(moves || keeps(x))) return test(x);
  return std::ranges::all_of(x.node->operands(), [&](const Value& operand) {
    return holds_for_sources(operand, keeps, test, reach - 1);
  });
}

}  // namespace

Dequantized Dequantized::map(const std::function<Value(const Value&)>& change) const {
  Dequantized changed = {change(codes)};
  if (zero) changed.zero = change(*zero);
  if (scale) changed.scale = change(*scale);
  return changed;
}

std::optional<Dequantized> as_dequantized(const Value& x) {
  return x.dtype() == DType::f32 ? dequantized_within(x, longest_dequantization) : std::nullopt;
}

bool has_8_bits(const Value& x) { return x.dtype() == DType::i8 || x.dtype() == DType::u8; }

bool has_4_bits(const Value& x) {
  const auto is_shifted = [](const Value& y) {
    const auto* op = y.as<ir::Binary>();
    return op != nullptr && op->kind == BinaryOp::shift_right &&
           ir::uniform_value(y.operand(1)) == Scalar::from_integer(y.dtype(), 4);
  };
  return has_8_bits(x) && holds_for_sources(x, [](const Value&) { return false; }, is_shifted);
}

bool is_known_finite(const Value& x) {
  const auto widens_or_scales = [](const Value& y) {
    if (const auto* op = y.as<ir::Binary>()) return op->kind == BinaryOp::mul;
    return y.as<ir::Cast>() != nullptr && y.dtype() == widened(y.operand(0).dtype());
  };
  const auto is_finite_literal = [](const Value& y) {
    const auto* literal = y.as<ir::Constant>();
    if (literal == nullptr) return false;
    for (std::int64_t i = 0; i < literal->value.size(); ++i) {
      if (!std::isfinite(element(literal->value, i).to_double())) return false;
    }
    return true;
  };
  return holds_for_sources(x, widens_or_scales, is_finite_literal);
}

std::optional<Value> for_each_column(const ir::Factors& factors, const Value& x) {
  if (const std::optional<Value> one = repeated_element(x)) return one;
  const Repetition repetition = repetition_of(x);
  Value first = x;
  for (const int axis : factors.depth_axes()) {
    if (repetition[axis] != all_along || !prove_less(0, x.shape()[axis])) return std::nullopt;
    first = slice(first, axis, 0, 1);
  }
  return factors.along_columns(first);
}

}  // namespace plait::optimize
