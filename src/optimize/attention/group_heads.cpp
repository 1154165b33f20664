#include "optimize/attention/group_heads.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/build.hpp"
#include "optimize/layout/views.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/uses.hpp"

namespace plait::optimize {
namespace {

using ir::AttentionOperands;
using ir::Expr;
using ir::Shape;
using ir::Value;

constexpr std::string_view backward_grouping_rule = "group_heads_of_backward";
/// The most ops between a cotangent and its sum. It bounds the search.
constexpr int max_steps_to_sum = 12;

/// Keys or values, with one of each `group` neighbouring heads that are equal.
struct SharedHeads {
  Value heads;
  Expr group;
};

/// The axis of `to` along which neighbours are those along `axis` of `from`, a reshape of it.
std::optional<int> axis_of_neighbours(const Shape& from, int axis, const Shape& to) {
  const Expr stride = product(ir::rest_of(from, axis + 1));
  for (int i = 0; i < std::ssize(to); ++i) {
    if (to[i] != 1 && product(ir::rest_of(to, i + 1)) == stride) return i;
  }
  return std::nullopt;
}

bool has_whole_groups(const Expr& heads, const Expr& group) {
  return heads == group || floor_div(heads, group) * group == heads;
}

/// The heads of `x` are along `axis`.
std::optional<SharedHeads> shared_heads(const Value& x, int axis) {
  if (!is_view(x.node->op())) return std::nullopt;
  const Value& source = x.operand(0);
  if (const auto* op = x.as<ir::Permute>()) {
    const std::optional<SharedHeads> inner = shared_heads(source, op->order[axis]);
    if (!inner) return std::nullopt;
    return SharedHeads{permuted(inner->heads, op->order), inner->group};
  }
  Shape shape = x.shape();
  const Expr heads = shape[axis];
  const bool is_expand = x.as<ir::Expand>() != nullptr;
  if (is_expand && source.shape()[axis] == 1 && heads != 1) {
    shape[axis] = 1;
    return SharedHeads{broadcast_to(source, shape), heads};
  }
  std::optional<int> source_axis;
  if (is_expand && source.shape()[axis] == heads) source_axis = axis;
  if (x.as<ir::Reshape>() != nullptr) source_axis = axis_of_neighbours(shape, axis, source.shape());
  if (!source_axis) return std::nullopt;
  const std::optional<SharedHeads> inner = shared_heads(source, *source_axis);
  if (!inner || !has_whole_groups(heads, inner->group)) return std::nullopt;
  shape[axis] = heads == inner->group ? 1 : floor_div(heads, inner->group);
  return SharedHeads{is_expand ? broadcast_to(inner->heads, shape) : reshaped(inner->heads, shape),
                     inner->group};
}

/// Finds out whether a cotangent is only ever added up over each group of heads.
class GroupSums {
 public:
  explicit GroupSums(const ir::Function& f) : uses_(f) {
    for (const ir::NodePtr& node : f.nodes()) nodes_.emplace(node.get(), node);
  }

  /// Each `group` of neighbours along `axis` of `x` stands for one head.
  [[nodiscard]] bool is_summed(const Value& x, int axis, const Expr& group, int steps = 0) const {
    if (steps > max_steps_to_sum || !has_whole_groups(x.shape()[axis], group)) return false;
    return std::ranges::all_of(uses_.of(x), [&](const rewrite::Use& use) {
      if (use.consumer == nullptr) return false;
      if (const auto* sum = use.consumer->as<ir::Reduce>()) {
        return sum->kind == BinaryOp::add && std::ranges::count(sum->axes, axis) > 0;
      }
      const std::optional<int> next = axis_after(use, axis);
      return next && is_summed({nodes_.at(use.consumer), 0}, *next, group, steps + 1);
    });
  }

 private:
  /// Absent unless the sums of the result's groups follow from those of the operand's.
  static std::optional<int> axis_after(const rewrite::Use& use, int axis) {
    const ir::Node& node = *use.consumer;
    if (const auto* op = node.as<ir::Permute>()) {
      return static_cast<int>(std::ranges::find(op->order, axis) - op->order.begin());
    }
    if (node.as<ir::Reshape>() != nullptr) {
      return axis_of_neighbours(node.operands().front().shape(), axis, node.types().front().shape);
    }
    const auto* op = node.as<ir::Binary>();
    if (op == nullptr) return std::nullopt;
    const bool scales =
        op->kind == BinaryOp::mul && ir::uniform_value(node.operands()[1 - use.position]);
    return scales || op->kind == BinaryOp::add ? std::optional(axis) : std::nullopt;
  }

  rewrite::Uses uses_;
  std::unordered_map<const ir::Node*, ir::NodePtr> nodes_;
};

/// A cotangent of `shape` for repeated heads, in which the first of each group has that of all.
Value for_first_of_group(const Value& total, const Expr& group, const Shape& shape) {
  const int axis = total.rank() - 2;
  const Value member = unsqueeze(ir::iota(group), {1, 2});
  return reshape(select(compare(CompareOp::equal, member, like(member, 0)),
                        unsqueeze(total, {axis}), like(total, 0)),
                 shape);
}

std::vector<Value> grouped_backward(const ir::Node& node, const AttentionOperands& x) {
  using Position = ir::AttentionCotangents;
  const Shape rows = ir::first_of(x.queries.shape(), x.queries.rank() - 1);
  std::vector<Value> operands = x.in_order();
  for (const Value& given : ir::AttentionResiduals::of(node.operands()).in_order()) {
    operands.push_back(reshaped(given, ir::joined(rows, ir::rest_of(given.shape(), rows.size()))));
  }
  std::vector<Value> cotangents = results_of(ir::make_node(node.op(), operands));
  for (int i = 0; i < std::ssize(cotangents); ++i) {
    const Shape& shape = node.types()[i].shape;
    cotangents[i] = i == Position::keys || i == Position::values
                        ? for_first_of_group(cotangents[i], rows.end()[-2], shape)
                        : reshape(cotangents[i], shape);
  }
  return cotangents;
}

ir::Function group_in_one_region(const ir::Function& f, rewrite::Control& control) {
  const GroupSums sums(f);
  const auto rebuilt = [&](const ir::NodePtr& node, const ir::NodePtr& original, ir::Effects&) {
    if (node->as<ir::AttentionBackward>() == nullptr) return results_of(node);
    AttentionOperands x = AttentionOperands::of(*node);
    const auto is_summed = [&](int cotangent) {
      return sums.is_summed({original, cotangent}, x.keys.rank() - 3, x.queries.shape().end()[-3]);
    };
    if (!group_heads(x) || !is_summed(ir::AttentionCotangents::keys) ||
        !is_summed(ir::AttentionCotangents::values) || !control.allows(backward_grouping_rule)) {
      return results_of(node);
    }
    control.record(backward_grouping_rule, *original);
    return grouped_backward(*node, x);
  };
  return rewrite::rebuild_with_effects(f, rebuilt);
}

}  // namespace

bool group_heads(AttentionOperands& x) {
  const int head_axis = x.keys.rank() - 3;
  if (head_axis < 0) return false;
  const std::optional<SharedHeads> keys = shared_heads(x.keys, head_axis);
  const std::optional<SharedHeads> values = shared_heads(x.values, head_axis);
  if (!keys || !values || keys->group != values->group || x.queries.shape().end()[-3] != 1)
    return false;
  for (const std::optional<Value>& bound : {x.query_starts, x.lengths}) {
    if (bound && bound->shape()[head_axis] != 1) return false;
  }
  const auto regroup = [&](Value& operand) {
    Shape shape = operand.shape();
    if (shape[head_axis] == 1) return;
    shape[head_axis] = keys->heads.shape()[head_axis];
    shape[head_axis + 1] = keys->group;
    operand = reshaped(operand, shape);
  };
  regroup(x.queries);
  if (x.sinks) regroup(*x.sinks);
  std::ranges::for_each(x.score_operands, regroup);
  x.keys = keys->heads;
  x.values = values->heads;
  return true;
}

ir::Function group_heads_of_backward(const ir::Function& f, rewrite::Control& control) {
  control.introduce(backward_grouping_rule);
  const auto is_backward = [](const ir::Node& node) {
    return node.as<ir::AttentionBackward>() != nullptr;
  };
  if (!any_node(f, is_backward)) return f;
  return rewrite::in_every_region(
      f, [&](const ir::Function& region) { return group_in_one_region(region, control); });
}

}  // namespace plait::optimize
