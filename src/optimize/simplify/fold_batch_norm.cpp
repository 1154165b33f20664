#include "optimize/simplify/fold_batch_norm.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "ir/weights/facts.hpp"
#include "optimize/layout/views.hpp"
#include "optimize/quantized/dequantized.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using namespace rewrite;
using ir::Value;

/// The axis of the second operand of `x` that becomes the last axis of `x`, if `x` is a convolution
/// or a contraction that has one.
std::optional<int> feature_axis(const Value& x) {
  if (x.as<ir::Conv>() != nullptr) return x.rank() - 1;
  const auto* contract = x.as<ir::Contract>();
  if (contract == nullptr) return std::nullopt;
  const ir::AxisList rest = contract->right_rest(x.operand(1).rank());
  if (rest.empty()) return std::nullopt;
  return rest.back();
}

/// Narrower floats would round the scaled weights too coarsely, and narrow weights would have to
/// be widened.
bool can_absorb_scale(const Value& x, const Facts& facts) {
  return is_float(x.dtype()) && byte_size(x.dtype()) >= 4 && feature_axis(x) &&
         facts.is_constant(x.operand(1)) && !as_dequantized(x.operand(1));
}

const Value& before_broadcast(const Value& x) {
  return x.as<ir::Expand>() != nullptr ? x.operand(0) : x;
}

/// A constant that varies along its last axis at most.
bool is_per_channel(const Value& x, const Facts& facts) {
  const Value& source = before_broadcast(x);
  return facts.is_constant(source) && source.rank() > 0 &&
         std::all_of(source.shape().begin(), source.shape().end() - 1,
                     [](const ir::Expr& extent) { return extent == 1; });
}

/// `product * scale`, as a product with scaled weights.
Value with_scaled_weights(const Value& product, const Value& scale) {
  const Value& weights = product.operand(1);
  const Value& factors = before_broadcast(scale);
  ir::Shape shape(weights.rank(), 1);
  shape[*feature_axis(product)] = factors.shape().back();
  const Value scaled = weights * reshaped(factors, shape);
  return {ir::with_operands(product.node, {product.operand(0), scaled}), 0};
}

/// Each rule brings `product * scale + shift`, with one more step applied, back to that form.
std::vector<Rule> batch_norm_rules() {
  using enum BinaryOp;
  const Pattern product = single_use(Pattern(can_absorb_scale));
  const Pattern shift(is_per_channel);
  const Pattern next_shift(is_per_channel);
  // Scaling by infinity would turn each weight of zero, and with it the whole sum, into NaN.
  const Pattern scale = Pattern(is_per_channel).where(ir::is_surely_finite);
  const Pattern shifted = single_use(binary(add, product, shift));
  const auto channels = [](const Match& match, const Pattern& x) {
    return before_broadcast(match[x]);
  };
  const auto negated = [=](const Match& match) {
    return with_scaled_weights(match[product],
                               ir::full({1}, Scalar::from_double(match.root().dtype(), -1)));
  };
  return {
      {"fold_scale", binary(mul, product, scale),
       [=](const Match& m) { return with_scaled_weights(m[product], m[scale]); }},
      {"fold_scale_after_shift", binary(mul, shifted, scale),
       [=](const Match& m) {
         return with_scaled_weights(m[product], m[scale]) + channels(m, shift) * channels(m, scale);
       }},
      {"fold_shift", binary(add, shifted, next_shift),
       [=](const Match& m) { return m[product] + (channels(m, shift) + channels(m, next_shift)); }},
      {"fold_subtraction", binary(sub, product, shift),
       [=](const Match& m) { return m[product] + -channels(m, shift); }},
      {"fold_subtraction_after_shift", binary(sub, shifted, next_shift),
       [=](const Match& m) { return m[product] + (channels(m, shift) - channels(m, next_shift)); }},
      {"fold_negation", binary(sub, shift, product),
       [=](const Match& m) { return negated(m) + m[shift]; }},
      {"fold_negation_after_shift", binary(sub, next_shift, shifted),
       [=](const Match& m) { return negated(m) + (channels(m, next_shift) - channels(m, shift)); }},
  };
}

}  // namespace

ir::Function fold_batch_norm(const ir::Function& f, Control& control) {
  static const std::vector<Rule> rules = batch_norm_rules();
  return apply_rules(f, rules, control);
}

}  // namespace plait::optimize
