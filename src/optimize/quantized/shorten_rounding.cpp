#include "optimize/quantized/shorten_rounding.hpp"

#include <algorithm>
#include <ranges>

#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/packed/factors.hpp"
#include "ir/packed/rounded_blocks.hpp"
#include "ir/weights/facts.hpp"
#include "ir/weights/repetition.hpp"
#include "ops/quantization.hpp"
#include "optimize/quantized/dequantized.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using ir::Value;
using rewrite::Match;
using rewrite::Replacement;

/// The operands of a composite between f32 and 8-bit codes.
struct Conversion {
  Value x;
  Value scale;
  /// Of rank 0.
  Value zero;
};

std::optional<Conversion> as_conversion(const Value& y, std::string_view kind) {
  if (as_composite(y, kind) == nullptr || y.node->operands().size() != 3) return std::nullopt;
  if (y.operand(1).dtype() != DType::f32 || !has_8_bits(y.operand(2))) return std::nullopt;
  const std::optional<Value> zero = ir::repeated_element(y.operand(2));
  if (!zero) return std::nullopt;
  const std::optional<Scalar> known = uniform_value(y.operand(2));
  return Conversion{y.operand(0), y.operand(1), known ? ir::constant(*known) : *zero};
}

std::optional<Conversion> as_dequantize(const Value& y) {
  const std::optional<Conversion> parts = as_conversion(y, "dequantize");
  const bool fits = parts && y.dtype() == DType::f32 && parts->x.dtype() == parts->zero.dtype();
  return fits ? parts : std::nullopt;
}

/// What a `quantize` or a `requantize` gives, less its zero point and plus `rounding_offset`.
struct Rounded {
  Value shifted;
  Value zero;
};

std::optional<Rounded> as_rounded(const Value& codes) {
  const std::optional<Conversion> divides = as_conversion(codes, "quantize");
  const std::optional<Conversion> parts = divides ? divides : as_conversion(codes, "requantize");
  if (!parts) return std::nullopt;
  Value y =
      binary(divides ? BinaryOp::div : BinaryOp::mul, cast(parts->x, DType::f32), parts->scale);
  const Value lowest =
      like(y, codes.dtype() == DType::i8 ? -128 : 0) - cast(parts->zero, DType::f32);
  const Value highest = lowest + like(y, 255);
  y = select(compare(CompareOp::greater, y, lowest), y, lowest);
  y = select(compare(CompareOp::less, y, highest), y, highest);
  return Rounded{y + like(y, ir::rounding_offset), parts->zero};
}

Replacement clamped_first(const Match& match) {
  const std::optional<Rounded> rounded = as_rounded(match.root());
  if (!rounded) return std::nullopt;
  const Value codes = cast(bitcast(rounded->shifted, DType::i32), match.root().dtype());
  return is_all_zeros(rounded->zero) ? codes : codes + rounded->zero;
}

/// `y` without its codes, if it is a `dequantize` of codes that nothing else reads.
Replacement without_codes(const Value& y, const rewrite::Facts& facts) {
  const std::optional<Conversion> parts = as_dequantize(y);
  if (!parts || facts.use_count(y) != 1 || facts.is_constant(y)) return std::nullopt;
  const bool is_permuted = parts->x.as<ir::Permute>() != nullptr;
  const Value& codes = is_permuted ? parts->x.operand(0) : parts->x;
  if (facts.use_count(parts->x) != 1 || facts.use_count(codes) != 1) return std::nullopt;
  const std::optional<Rounded> rounded = as_rounded(codes);
  if (!rounded) return std::nullopt;
  const Value shift = like(y, ir::rounding_offset) + cast(parts->zero, DType::f32) -
                      cast(rounded->zero, DType::f32);
  const Value steps = rounded->shifted - shift;
  return (is_permuted ? Value{with_operands(parts->x.node, {steps})} : steps) * parts->scale;
}

/// Only one operand can be a product's epilogue. The other is stored, which is cheapest as codes.
Replacement with_one_operand_in_floats(const Match& match) {
  std::vector<Value> operands = match.root().node->operands();
  for (Value& operand : operands | std::views::reverse) {
    if (const Replacement direct = without_codes(operand, match.facts())) {
      operand = *direct;
      return Value{with_operands(match.root().node, operands)};
    }
  }
  return std::nullopt;
}

/// The zero point with which codes of the other signedness mean the same.
Value opposite_zero(const Value& zero, DType dtype) {
  const double shift = dtype == DType::u8 ? 128 : -128;
  if (const std::optional<Scalar> known = uniform_value(zero)) {
    return ir::scalar(dtype, known->to_double() + shift);
  }
  return binary(BinaryOp::bit_xor, bitcast(zero, dtype), ir::scalar(dtype, shift));
}

Replacement with_codes_of(DType dtype, const Match& match) {
  const std::optional<Conversion> outer = as_dequantize(match.root());
  if (!outer || outer->x.dtype() == dtype || match.facts().is_constant(outer->x)) {
    return std::nullopt;
  }
  const std::optional<Conversion> inner = as_conversion(outer->x, "quantize");
  // Symmetric codes may be the right operand of a product, which is best signed.
  if (!inner || (dtype == DType::u8 && is_all_zeros(outer->zero))) return std::nullopt;
  const Value codes = ops::quantize(inner->x, inner->scale, opposite_zero(inner->zero, dtype));
  return ops::dequantize(codes, outer->scale, opposite_zero(outer->zero, dtype), DType::f32);
}

/// Whether every window holds an element of the image, whose code then beats the padding.
bool has_no_empty_window(const ir::Window& window) {
  return std::ranges::all_of(window, [](const ir::WindowAxis& axis) {
    return axis.dilation == 1 && prove_less(axis.before + axis.after, axis.kernel);
  });
}

Replacement pooled_as_codes(const Match& match) {
  const Value& root = match.root();
  const ir::Pool& op = *root.as<ir::Pool>();
  const Value& image = root.operand(0);
  const bool is_permuted = image.as<ir::Permute>() != nullptr;
  const std::optional<Conversion> parts = as_dequantize(is_permuted ? image.operand(0) : image);
  if (!parts || op.kind != BinaryOp::max || !has_no_empty_window(op.window)) return std::nullopt;
  const Value* scale = &parts->scale;
  while (is_view(scale->node->op())) scale = &scale->operand(0);
  const bool keeps_order = scale->type().elements() == 1 && is_surely_finite(*scale) &&
                           ask(*scale, {ir::Question::Kind::is_nonnegative});
  if (!keeps_order) return std::nullopt;
  const Value codes = is_permuted ? Value{with_operands(image.node, {parts->x})} : parts->x;
  return ops::dequantize(ir::make(op, {codes}), reshape(*scale, {}), parts->zero, DType::f32);
}

}  // namespace

ir::Function shorten_rounding(const ir::Function& f, DType preferred, rewrite::Control& control) {
  using namespace rewrite;
  // Each rule needs a pass of its own, since it looks for what the later ones replace.
  const std::vector<Rule> rules = {
      {"keep_rounded_floats", elementwise(), with_one_operand_in_floats},
      {"change_signedness", op("dequantize"),
       [=](const Match& match) { return with_codes_of(preferred, match); }},
      {"pool_codes", op<ir::Pool>(), pooled_as_codes},
      {"clamp_before_rounding", op<ir::Composite>(), clamped_first},
  };
  const bool has_codes = any_node(f, [](const ir::Node& node) {
    return name_of(node.op()) == "quantize" || name_of(node.op()) == "requantize";
  });
  ir::Function g = f;
  for (const Rule& rule : rules) {
    control.introduce(rule.name);
    if (has_codes) g = apply_once(g, {rule}, control);
  }
  return g;
}

}  // namespace plait::optimize
