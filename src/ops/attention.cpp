#include "ops/attention.hpp"

#include <cmath>
#include <limits>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ir/build.hpp"

namespace plait::ops {
namespace {

using ir::first_of;
using ir::joined;
using ir::Shape;
using ir::Value;

/// Models also mask with a finite bias: -10000 or less, which bf16 rounds to this.
constexpr double padding_bias = -9984;

Shape matrix_extents(const Value& x) { return ir::rest_of(x.shape(), x.rank() - 2); }
Shape extents_before_matrix(const Value& x) { return first_of(x.shape(), x.rank() - 2); }

/// `x` with the rank of `shape`. It is expanded only where it may or may not be 1 at run time.
Value lined_up_with(const Value& x, Shape shape) {
  const int rank = static_cast<int>(shape.size());
  for (int i = 1; i <= rank; ++i) {
    if (i > x.rank() || x.shape().end()[-i] == 1) shape[rank - i] = 1;
  }
  return broadcast_to(x, shape);
}

/// Unlike a plain sum with the mask, it lets no NaN through from a key that is not seen.
ir::Score masked_score(const Value& product, const Value& mask, double soft_cap) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (mask.dtype() == DType::boolean) {
    return {select(mask, soft_capped(product, soft_cap), like(product, -infinity)), mask};
  }
  const Value bias = cast(mask, product.dtype());
  const Value is_seen =
      unary(UnaryOp::bit_not, compare(CompareOp::less_equal, bias, like(bias, padding_bias)));
  const Value is_finite =
      compare(CompareOp::less, unary(UnaryOp::abs, product), like(product, infinity));
  const Value kept =
      select(binary(BinaryOp::bit_or, is_seen, is_finite), product, like(product, 0));
  return {soft_capped(kept, soft_cap) + bias, is_seen};
}

void require_attention_operands(const std::vector<Value>& operands) {
  const auto require = [&](bool holds, const char* rule) {
    if (holds) return;
    fail("{}attention of {}: {}", message_prefix(ir::OriginScope::current()),
         join(operands, " and ", [](const Value& x) { return to_string(x.type()); }), rule);
  };
  for (const Value& x : operands) {
    require(is_float(x.dtype()) && x.dtype() == operands.front().dtype(),
            "the operands must have one float dtype");
    require(x.rank() >= 2, "each operand needs two axes or more");
  }
}

}  // namespace

GroupedAttention::GroupedAttention(const Value& queries, const Value& keys, const Value& values,
                                   const AttentionSettings& settings)
    : heads_(extents_before_matrix(queries)) {
  const std::size_t head_axis = heads_.size() - 1;
  const Shape batch = first_of(heads_, head_axis);
  const ir::Expr& kv_heads = keys.shape().end()[-3];
  const ir::Expr group = kv_heads == heads_.back() ? 1 : floor_div(heads_.back(), kv_heads);
  if (prove_different(group * kv_heads, heads_.back())) {
    fail("the keys' {} heads do not divide the queries' {}", to_string(kv_heads),
         to_string(heads_.back()));
  }
  const auto in_groups = [&](const Value& x) {
    const Shape both =
        x.shape()[head_axis] == 1 && heads_.back() != 1 ? Shape{1, 1} : Shape{kv_heads, group};
    return reshape(x, joined(joined(first_of(x.shape(), head_axis), both),
                             ir::rest_of(x.shape(), head_axis + 1)));
  };
  const auto for_each_head = [&](const Value& x) {
    return broadcast_to(x, joined(joined(batch, {kv_heads}), matrix_extents(x)));
  };
  const auto for_each_example = [&](const Value& x) {
    return unsqueeze(lined_up_with(x, batch), {static_cast<int>(head_axis)});
  };

  ir::AttentionOperands operands = {in_groups(queries), for_each_head(keys), for_each_head(values),
                                    scale_of_products(queries, settings.scale)};
  if (settings.query_starts) operands.query_starts = for_each_example(*settings.query_starts);
  if (settings.lengths) operands.lengths = for_each_example(*settings.lengths);
  if (settings.sinks) {
    operands.sinks = in_groups(lined_up_with(cast(*settings.sinks, operands.wide_dtype()), heads_));
  }
  if (settings.mask) {
    const Shape scores = joined(heads_, {queries.shape().end()[-2], keys.shape().end()[-2]});
    operands.score_operands = {in_groups(lined_up_with(*settings.mask, scores))};
  }

  const auto score = [&](const Value& product, const std::vector<Value>& masks) -> ir::Score {
    if (!masks.empty()) return masked_score(product, masks.front(), settings.soft_cap);
    return {soft_capped(product, settings.soft_cap), ir::scalar(DType::boolean, 1)};
  };
  node_ = make_attention({.score_mod = trace_score_mod(operands, score),
                          .causal_offset = settings.causal_offset,
                          .window_offset = settings.window_offset},
                         operands);
}

Value GroupedAttention::result() const { return with_merged_heads({node_, 0}); }

ir::AttentionStages GroupedAttention::stages() const {
  const ir::AttentionStages grouped = stages_of_attention(*node_);
  return {with_merged_heads(grouped.products), with_merged_heads(grouped.scores),
          with_merged_heads(grouped.weights)};
}

Value GroupedAttention::with_merged_heads(const Value& x) const {
  return reshape(x, joined(heads_, matrix_extents(x)));
}

Value scale_of_products(const Value& queries, std::optional<double> stated) {
  const DType dtype = widened(queries.dtype());
  if (stated) return ir::scalar(dtype, *stated);
  const ir::Expr width = max(queries.shape().back(), 1);
  if (width.constant()) {
    return ir::scalar(dtype, 1 / std::sqrt(static_cast<double>(width.offset())));
  }
  return ir::scalar(dtype, 1) / unary(UnaryOp::sqrt, cast(ir::from_extent(width), dtype));
}

Value soft_capped(const Value& x, double cap) {
  return cap > 0 ? unary(UnaryOp::tanh, x / like(x, cap)) * like(x, cap) : x;
}

Value attention(const Value& query, const Value& key, const Value& value,
                const AttentionOptions& options) {
  std::vector<Value> inputs = {query, key, value};
  require_attention_operands(inputs);
  if (options.mask) inputs.push_back(*options.mask);
  const auto trace = [&](const std::vector<Value>& operands) -> std::vector<Value> {
    Shape batch;
    for (const Value& x : first_of(operands, 3)) {
      batch = ir::broadcast_shape(batch, extents_before_matrix(x));
    }
    const Shape heads = batch.empty() ? Shape{1} : batch;
    const auto for_each_head = [&](const Value& x) {
      return broadcast_to(x, joined(heads, matrix_extents(x)));
    };
    AttentionSettings settings = {.scale = options.scale};
    if (options.mask) settings.mask = operands[3];
    if (options.causal) settings.causal_offset = key.shape().end()[-2] - query.shape().end()[-2];
    const Value result = GroupedAttention(for_each_head(operands[0]), for_each_head(operands[1]),
                                          for_each_head(operands[2]), settings)
                             .result();
    return {reshape(result, joined(batch, matrix_extents(result)))};
  };
  return composite(attention_kind, inputs, trace).front();
}

}  // namespace plait::ops
