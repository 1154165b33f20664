#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/function.hpp"
#include "rewrite/uses.hpp"

namespace plait::schedule {

/// A parameter or a constant: it is in memory before the program starts.
bool is_given(const ir::Value& value);
/// What Winograd's transforms read of a padded image: they add a border of zeros themselves.
ir::Value without_border(const ir::Value& padded);
/// An op with a kernel generator of its own.
bool is_anchor(const ir::Value& value);

/// A branch, a loop or a custom op. It is a step of its own, which takes and gives whole values.
bool stands_alone(const ir::Node& node);
/// A branch or a loop that computes only single elements. It can be one kernel, which keeps them in
/// registers; the host runs any other.
bool is_scalar_control(const ir::Node& node);

/// A result of a branch or a loop, with an extent that the node itself binds.
bool has_own_extents(const ir::Value& value);

/// What fusion must know of the nodes before a value.
class NodeTraits {
 public:
  explicit NodeTraits(const ir::Function& function);

  /// A view, or a few cheap ops on positions, extents and literals: every reader does it again.
  [[nodiscard]] bool is_free(const ir::Value& value) const;
  /// A value less the mean or the maximum of a row that is too long for one kernel, or the
  /// exponential of that. Each pass can compute it again in less time than a copy takes to store.
  [[nodiscard]] bool is_centered(const ir::Value& value) const;
  /// A reduction, or computed element by element from one.
  [[nodiscard]] bool follows_reduction(const ir::Value& value) const;

  /// An anchor, or the end of a chain that could be its epilogue.
  [[nodiscard]] bool follows_anchor(const ir::Value& value) const;

  /// A step on the way from stored codes and scales to a product's weights. It is cheaper to repeat
  /// than the wide weights are to store and load.
  [[nodiscard]] bool dequantizes_weights(const ir::Value& value) const;

 private:
  [[nodiscard]] bool closes_fork(const ir::Value& end, const rewrite::Uses& uses) const;
  void note_dequantization(const ir::Value& operand, const ir::Node& product);

  /// For the values that are computed without reading memory, the nodes that this takes.
  std::unordered_map<const ir::Node*, int> formula_sizes_;
  std::unordered_set<const ir::Node*> after_reduction_;
  std::unordered_set<const ir::Node*> after_anchor_;
  std::unordered_set<const ir::Node*> dequantizing_;
};

}  // namespace plait::schedule
