#pragma once

// Which keys each query of an attention sees. The attention ops of all front ends share it:
//
//     scores = matmul(queries, transposed(mask.cleaned(keys)))
//     result = mask.mix(mask.weights(scores), values)
//
// Unlike a sum with minus infinity, it keeps a NaN or an infinity in a key from the queries that do
// not see it, and one in a value from all queries if none sees it. A query that sees no key gives
// zeros, and so do its gradients.

#include <optional>
#include <vector>

#include "ir/node.hpp"

namespace plait::ir {

class AttentionMask {
 public:
  /// For scores of [batch..., queries, keys]. At first every query sees every key.
  explicit AttentionMask(Shape scores) : shape_(std::move(scores)) {}

  /// `mask` broadcasts to the scores. A bool says which keys are seen. A float adds to the scores,
  /// and hides a key where it is minus infinity.
  void add(const Value& mask);
  /// Query `i` sees no key after `i + offset`.
  void make_causal(const Expr& offset);
  /// These take positions of keys, as integers that broadcast to [batch..., queries, 1].
  void hide_before(const Value& first);
  void hide_from(const Value& end);
  /// Those positions do not bound the last key, as an attention sink needs.
  void exempt_last_key() { exempts_last_key_ = true; }

  /// Keys or values, with zeros for the NaN and infinities of those that no query sees.
  [[nodiscard]] Value cleaned(const Value& x) const;
  /// The scores with the float masks added, and minus infinity for the keys that are not seen.
  [[nodiscard]] Value applied(Value scores) const;
  /// The softmax of that. It is uniform for a query that sees no key.
  [[nodiscard]] Value weights(const Value& scores) const;
  [[nodiscard]] Value mix(const Value& weights, const Value& values) const;
  /// `x` is [batch..., queries, any].
  [[nodiscard]] Value zero_if_blind(const Value& x) const;

 private:
  /// The shape of the scores, with 1 for each axis along which none of `parts` varies.
  [[nodiscard]] Shape shape_for(const std::vector<Value>& parts) const;
  /// Whether any query sees each key, as [batch..., 1, keys].
  [[nodiscard]] Value used_keys() const;

  Shape shape_;
  /// The floats come first, so that they add nothing to a key that a bool hides.
  std::vector<Value> masks_;
  std::vector<Value> firsts_;
  std::vector<Value> ends_;
  bool exempts_last_key_ = false;
  bool may_blind_queries_ = false;
  bool may_leave_keys_unused_ = false;
};

/// `raw`, with zeros for its NaN and infinities where `is_used` is false.
Value finite_unless(const Value& is_used, const Value& raw);

/// The operands of `finite_unless`, which have one shape.
struct FiniteUnless {
  Value is_used;
  Value raw;
};
std::optional<FiniteUnless> as_finite_unless(const Node& node);

}  // namespace plait::ir
