#include "formats/onnx/statistics.hpp"

#include <algorithm>
#include <array>

#include "ir/build.hpp"

namespace plait::onnx {
namespace {

constexpr auto summing_ops = std::to_array<std::string_view>(
    {"ReduceMean", "ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2", "GlobalAveragePool"});

/// These are wide if an input is.
constexpr auto carrying_ops = std::to_array<std::string_view>(
    {"Add",    "Sub",        "Mul", "Div",     "Neg",     "Abs",       "Sqrt",
     "Log",    "Reciprocal", "Max", "Min",     "Clip",    "Where",     "AveragePool",
     "Expand", "Flatten",    "Pad", "Reshape", "Squeeze", "Transpose", "Unsqueeze"});

bool is_among(std::string_view op, const auto& ops) { return std::ranges::count(ops, op) > 0; }

bool is_half(const Value& x) { return x.dtype() == DType::f16 || x.dtype() == DType::bf16; }

bool casts_to_f32(const NodeProto& node) {
  constexpr std::int64_t onnx_float = 1;
  return node.op_type == "Cast" && std::ranges::any_of(node.attributes, [](const auto& attribute) {
           return attribute.name == "to" && attribute.integer == onnx_float;
         });
}

}  // namespace

std::optional<WideStatistics::Narrowing> WideStatistics::widen(const NodeProto& node,
                                                               Items& inputs) const {
  Values floats;
  for (const Item& input : inputs) {
    const auto* x = input.as<Value>();
    if (x != nullptr && is_float(x->dtype())) floats.push_back(*x);
  }
  if (!node.domain.empty() || floats.empty() || !is_half(floats.front())) return std::nullopt;
  const DType dtype = floats.front().dtype();
  if (casts_to_f32(node)) {
    inputs.front() = unrounded(floats.front());
    return std::nullopt;
  }
  // Only an exponent may have another dtype than the result. Any other mix is left to be refused.
  const auto has_dtype = [&](const Value& x) { return x.dtype() == dtype; };
  const auto* base = inputs.front().as<Value>();
  const bool is_typed = node.op_type == "Pow" ? base != nullptr && has_dtype(*base)
                                              : std::ranges::all_of(floats, has_dtype);
  if (!is_typed || !computes_wide(node.op_type, floats)) return std::nullopt;

  for (Item& input : inputs) {
    const auto* x = input.as<Value>();
    if (x == nullptr || !has_dtype(*x)) continue;
    // The terms of a dot product overflow as squares do.
    const auto* binary = x->as<ir::Binary>();
    const bool is_dot =
        binary != nullptr && binary->kind == BinaryOp::mul && is_among(node.op_type, summing_ops);
    input = is_dot ? unrounded(x->operand(0)) * unrounded(x->operand(1)) : unrounded(*x);
  }
  // An epsilon is part of a norm. A bias or a residual ends it, or else all of a model would be
  // wide.
  const auto is_part = [&](const Value& x) {
    return narrowed_.contains(x) || x.type().elements() == 1 || uniform_value(x);
  };
  return Narrowing{dtype, node.op_type != "Add" || std::ranges::all_of(floats, is_part)};
}

Value WideStatistics::narrow(const Value& x, const Narrowing& narrowing) {
  Value rounded = cast(x, narrowing.dtype);
  if (narrowing.carries_on && x.dtype() == DType::f32) narrowed_.insert(rounded);
  return rounded;
}

bool WideStatistics::computes_wide(std::string_view op, const Values& floats) const {
  const bool is_square =
      (op == "Mul" || op == "Einsum") && floats.size() == 2 && floats.front() == floats.back();
  if (is_square || op == "Pow" || op == "Exp" || is_among(op, summing_ops)) return true;
  const auto is_wide = [&](const Value& x) { return narrowed_.contains(x); };
  return is_among(op, carrying_ops) && std::ranges::any_of(floats, is_wide);
}

Value WideStatistics::unrounded(const Value& x) const {
  return narrowed_.contains(x) ? x.operand(0) : cast(x, DType::f32);
}

}  // namespace plait::onnx
