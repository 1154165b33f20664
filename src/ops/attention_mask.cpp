#include "ops/attention_mask.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "ops/layers/normalization.hpp"

namespace plait::ir {
namespace {

/// Models also mask with a finite bias: -10000 or less, which bf16 rounds to this.
constexpr double padding_bias = -9984;

Value minus_infinity(const Value& x) { return constant(traits(x.dtype()).lowest); }

bool is_zero_throughout(const Value& x) { return uniform_value(x) == traits(x.dtype()).zero; }

}  // namespace

void AttentionMask::add(const Value& mask) {
  masks_.insert(mask.dtype() == DType::boolean ? masks_.end() : masks_.begin(), mask);
  may_blind_queries_ = may_leave_keys_unused_ = true;
}

void AttentionMask::make_causal(const Expr& offset) {
  const Expr& queries = shape_.end()[-2];
  const DType dtype = position_dtype(queries + max(offset, 0));
  ends_.push_back(positions({queries, 1}, 0, dtype) + cast(from_extent(offset + 1), dtype));
  may_blind_queries_ |= !prove_less_equal(0, offset);
  may_leave_keys_unused_ |= !prove_less_equal(shape_.back(), queries + offset);
}

void AttentionMask::hide_before(const Value& first) {
  firsts_.push_back(first);
  may_blind_queries_ = may_leave_keys_unused_ = true;
}

void AttentionMask::hide_from(const Value& end) {
  ends_.push_back(end);
  may_blind_queries_ = may_leave_keys_unused_ = true;
}

Value AttentionMask::cleaned(const Value& x) const {
  if (!may_leave_keys_unused_) return x;
  const Value used = used_keys();
  return finite_unless(move_axis(used, used.rank() - 1, used.rank() - 2), x);
}

Value AttentionMask::applied(Value scores) const {
  const Value hidden = minus_infinity(scores);
  const auto show = [&](const Value& is_seen) {
    scores = select(broadcast_to(is_seen, scores.shape()), scores, hidden);
  };
  for (const Value& mask : masks_) {
    if (mask.dtype() == DType::boolean) {
      show(mask);
      continue;
    }
    const Value bias = broadcast_to(cast(mask, scores.dtype()), scores.shape());
    scores = scores + bias;
    show(compare(CompareOp::not_equal, bias, hidden));
  }
  const auto bound = [&](CompareOp op, const Value& limit) {
    const Value key = positions({shape_.back()}, 0, limit.dtype());
    const Value is_last =
        compare(CompareOp::equal, key, cast(from_extent(shape_.back() - 1), key.dtype()));
    const Value is_within = compare(op, key, limit);
    show(exempts_last_key_ ? binary(BinaryOp::bit_or, is_within, is_last) : is_within);
  };
  for (const Value& first : firsts_) bound(CompareOp::greater_equal, first);
  for (const Value& end : ends_) bound(CompareOp::less, end);
  return scores;
}

Value AttentionMask::weights(const Value& scores) const {
  // A softmax of no key is NaN, which would reach the gradients even from a result not chosen.
  return ops::softmax(zero_if_blind(applied(scores)), {scores.rank() - 1});
}

Value AttentionMask::mix(const Value& weights, const Value& values) const {
  return zero_if_blind(matmul(weights, cleaned(values)));
}

Value AttentionMask::zero_if_blind(const Value& x) const {
  if (!may_blind_queries_) return x;
  // This takes no pass over the scores, which are most often much larger.
  const Value bias = applied(zeros({x.dtype(), shape_for(joined(masks_, joined(firsts_, ends_)))}));
  const Value peak = reduce(BinaryOp::max, bias, {bias.rank() - 1}, true);
  return select(compare(CompareOp::equal, peak, minus_infinity(peak)), like(x, 0), x);
}

Shape AttentionMask::shape_for(const std::vector<Value>& parts) const {
  Shape shape = joined(Shape(shape_.size() - 1, 1), {shape_.back()});
  for (const Value& part : parts) {
    const int rank = static_cast<int>(shape.size());
    for (int i = 1; i <= std::min(part.rank(), rank); ++i) {
      if (part.shape().end()[-i] != 1) shape[rank - i] = shape_[rank - i];
    }
  }
  return shape;
}

Value AttentionMask::used_keys() const {
  const int query_axis = static_cast<int>(shape_.size()) - 2;
  const auto over_queries = [&](BinaryOp op, const Value& x) {
    Shape shape = shape_for({x});
    shape.back() = x.rank() == 0 ? 1 : x.shape().back();
    return reduce(op, broadcast_to(x, shape), {query_axis}, true);
  };
  // Unless a mask differs between queries, the widest range serves for all, in linear time.
  AttentionMask merged = *this;
  if (shape_for(masks_)[query_axis] == 1) {
    for (Value& first : merged.firsts_) first = over_queries(BinaryOp::min, first);
    for (Value& end : merged.ends_) end = over_queries(BinaryOp::max, end);
  }
  const Shape shape = shape_for(joined(masks_, joined(merged.firsts_, merged.ends_)));
  const Value peak = over_queries(BinaryOp::max, merged.applied(zeros({DType::f32, shape})));
  return unary(UnaryOp::bit_not, compare(CompareOp::less_equal, peak, like(peak, padding_bias)));
}

Value finite_unless(const Value& is_used, const Value& raw) {
  // Each step depends on both operands, so that simplifying moves none of them past a broadcast.
  const Value x = broadcast_to(raw, broadcast_shape(is_used.shape(), raw.shape()));
  const Value size = unary(UnaryOp::abs, select(is_used, like(x, 0), x));
  return select(compare(CompareOp::less, size, constant(traits(x.dtype()).highest)), x, like(x, 0));
}

std::optional<FiniteUnless> as_finite_unless(const Node& node) {
  if (node.as<Select>() == nullptr || !is_zero_throughout(node.operands()[2])) return std::nullopt;
  const Value& is_finite = node.operands()[0];
  const Value& raw = node.operands()[1];
  const auto* test = is_finite.as<Compare>();
  if (test == nullptr || test->kind != CompareOp::less) return std::nullopt;
  if (uniform_value(is_finite.operand(1)) != traits(raw.dtype()).highest) return std::nullopt;
  const auto* size = is_finite.operand(0).as<Unary>();
  if (size == nullptr || size->kind != UnaryOp::abs) return std::nullopt;
  const Value& unused = is_finite.operand(0).operand(0);
  const bool matches = unused.as<Select>() != nullptr && is_zero_throughout(unused.operand(1)) &&
                       unused.operand(2) == raw;
  return matches ? std::optional(FiniteUnless{unused.operand(0), raw}) : std::nullopt;
}

}  // namespace plait::ir
