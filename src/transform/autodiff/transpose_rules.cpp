// The transpose of each op that can be linear in an operand.

#include <algorithm>

#include "base/error.hpp"
#include "ir/composite.hpp"
#include "ir/windows.hpp"
#include "ops/all_reduce.hpp"
#include "transform/autodiff/guarded.hpp"
#include "transform/autodiff/linear.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// `x` with zeros before and after `axis`, which gets `extent` positions.
Value placed(const Value& x, int axis, const Expr& start, const Expr& extent) {
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  before[axis] = start;
  after[axis] = extent - start - x.shape()[axis];
  return pad_or_slice(x, before, after, like(x, 0));
}

/// The transpose of one axis of a slice of an axis of `extent`.
Value unslice(const Value& g, int axis, const Expr& start, const Expr& step, const Expr& extent) {
  const Expr& count = g.shape()[axis];
  if (prove_less_equal(count, 1)) return placed(g, axis, start, extent);
  if (prove_less(0, step)) return placed(interleave_zeros(g, axis, step), axis, start, extent);
  if (prove_less(step, 0)) {
    return placed(interleave_zeros(flip(g, axis), axis, -step), axis, start + (count - 1) * step,
                  extent);
  }
  Type type = g.type();
  type.shape[axis] = extent;
  return scatter_add(zeros(type), from_extent(start) + iota(count) * from_extent(step), g, axis);
}

/// The transpose of a sum pool whose windows tile its input: each position copies one cotangent.
Value spread_over_tiles(const Value& g, const Window& window, const Shape& extents) {
  Shape single = {g.shape().front()};
  Shape tiled = single;
  Shape merged = single;
  Shape starts;
  for (std::size_t i = 0; i < window.size(); ++i) {
    const Expr& count = g.shape()[i + 1];
    single = joined(single, {count, 1});
    tiled = joined(tiled, {count, window[i].kernel});
    merged.push_back(count * window[i].kernel);
    starts.push_back(window[i].before);
  }
  const Shape channels = {g.shape().back()};
  const Value copies = broadcast_to(reshape(g, joined(single, channels)), joined(tiled, channels));
  return spatial_region(reshape(copies, joined(merged, channels)), starts, extents, like(g, 0));
}

Value unpool(Value g, Pool op, const Shape& extents) {
  Window& window = op.window;
  bool tiles = true;
  for (std::size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    tiles = tiles && axis.dilation == 1 && (axis.kernel == axis.stride || g.shape()[i + 1] == 1);
  }
  if (tiles) return spread_over_tiles(g, window, extents);
  for (int i = 0; i < std::ssize(window); ++i) {
    WindowAxis& axis = window[i];
    g = interleave_zeros(g, i + 1, axis.stride);
    axis.after = extents[i] + axis.before - g.shape()[i + 1];
    axis.before = axis.dilation * (axis.kernel - 1) - axis.before;
    axis.stride = 1;
  }
  return make(op, {g});
}

/// Whether each update of `op`, which replaces elements of a tensor of `shape`, is the last to go
/// to its place.
Value is_last_update(const Scatter& op, const Shape& shape, const Value& indices) {
  const DType dtype = position_dtype(indices.shape()[op.axis]);
  const Value numbers = positions(indices.shape(), op.axis, dtype);
  const Value last = make(op, {zeros({dtype, shape}), indices, numbers});
  return compare(CompareOp::equal, make(Gather{op.axis}, {last, indices}), numbers);
}

/// Each rule gives the cotangent of the operand at `which_`, from the result's, `g_`.
class TransposeRules {
 public:
  TransposeRules(const Node& node, const std::vector<bool>& is_linear, Value cotangent, int which)
      : node_(node), is_linear_(is_linear), g_(std::move(cotangent)), which_(which) {}

  [[nodiscard]] Value apply() const {
    return std::visit([&](const auto& op) { return rule(op); }, node_.op());
  }

 private:
  [[nodiscard]] Value rule(const Unary& op) const {
    require(op.kind == UnaryOp::neg);
    return -g_;
  }

  [[nodiscard]] Value rule(const Binary& op) const {
    if (op.kind == BinaryOp::add) return g_;
    if (op.kind == BinaryOp::sub) return which_ == 0 ? g_ : -g_;
    require(op.kind == BinaryOp::mul || (op.kind == BinaryOp::div && which_ == 0));
    return make(op, {g_, primal(1 - which_)});
  }

  /// A guarded product or quotient.
  [[nodiscard]] Value rule(const Composite& /*op*/) const {
    if (guarded_op(node_) == BinaryOp::mul) return guarded_mul(g_, primal(1 - which_));
    require(which_ == 0);
    return guarded_div(g_, primal(1));
  }

  [[nodiscard]] Value rule(const Select& op) const {
    const Value zero = zeros(g_.type());
    return make(op, {primal(0), which_ == 1 ? g_ : zero, which_ == 1 ? zero : g_});
  }

  [[nodiscard]] Value rule(const Cast& /*op*/) const {
    require(is_float(own().dtype()));
    return cast(g_, own().dtype());
  }

  [[nodiscard]] Value rule(const Reshape& /*op*/) const { return reshape(g_, own().shape()); }
  [[nodiscard]] Value rule(const Permute& op) const {
    return permute(g_, inverse_permutation(op.order));
  }

  [[nodiscard]] Value rule(const Expand& op) const {
    const Shape& shape = own().shape();
    AxisList stretched;
    for (int axis = 0; axis < g_.rank(); ++axis) {
      if (shape[axis] == 1 && op.shape[axis] != 1) stretched.push_back(axis);
    }
    Value sums = reduce(BinaryOp::add, g_, stretched, true);
    for (int axis = 0; axis < g_.rank(); ++axis) {
      const Expr& extent = shape[axis];
      if (sums.shape()[axis] == extent || prove_different(extent, 1)) continue;
      // Only the run decides whether this axis was stretched.
      const Value is_one = compare(CompareOp::equal, from_extent(extent), from_extent(1));
      sums =
          select(is_one, reduce(BinaryOp::add, sums, {axis}, true), placed(sums, axis, 0, extent));
    }
    return sums;
  }

  [[nodiscard]] Value rule(const Pad& op) const {
    if (which_ == 1) {
      const Value inside = zeros({DType::boolean, node_.operands()[0].shape()});
      const Value is_fill = make(op, {inside, scalar(DType::boolean, 1)});
      return reduce(BinaryOp::add, only_where(is_fill, g_), axis_range(0, g_.rank()));
    }
    Pad inverse = op;
    for (Expr& count : inverse.before) count = -count;
    for (Expr& count : inverse.after) count = -count;
    return pad_or_slice(g_, inverse.before, inverse.after, like(g_, 0));
  }

  [[nodiscard]] Value rule(const Slice& op) const {
    Value whole = g_;
    for (int axis = 0; axis < g_.rank(); ++axis) {
      whole = unslice(whole, axis, op.starts[axis], op.steps[axis], own().shape()[axis]);
    }
    return whole;
  }

  [[nodiscard]] Value rule(const Concat& op) const {
    Expr start = 0;
    for (int i = 0; i < which_; ++i) start = start + node_.operands()[i].shape()[op.axis];
    return slice(g_, op.axis, start, own().shape()[op.axis]);
  }

  [[nodiscard]] Value rule(const Gather& op) const {
    return make(Scatter{op.axis}, {zeros(own().type()), primal(1), g_});
  }

  [[nodiscard]] Value rule(const Scatter& op) const {
    const Value& indices = primal(1);
    if (op.kind == BinaryOp::add) return which_ == 0 ? g_ : make(Gather{op.axis}, {g_, indices});
    if (op.kind) {
      require(op.kind == BinaryOp::mul && which_ == 0);
      return make(op, {g_, indices, primal(2)});
    }
    if (which_ == 0) return make(op, {g_, indices, zeros({g_.dtype(), indices.shape()})});
    return only_where(is_last_update(op, g_.shape(), indices),
                      make(Gather{op.axis}, {g_, indices}));
  }

  [[nodiscard]] Value rule(const Reduce& op) const {
    require(op.kind == BinaryOp::add);
    return broadcast_to(unsqueeze(g_, op.axes), own().shape());
  }

  [[nodiscard]] Value rule(const Cumulate& op) const {
    require(op.kind == BinaryOp::add);
    return cumulate(op.kind, g_, op.axis, !op.reverse);
  }

  [[nodiscard]] Value rule(const Contract& op) const {
    require(!is_linear_[1 - which_]);
    return transpose_contract(op, node_.operands(), which_, g_);
  }

  [[nodiscard]] Value rule(const Conv& op) const {
    if (which_ == 1) return conv_weight_transpose(primal(0), g_, op);
    return conv_transpose(g_, primal(1), op, spatial_extents(own().shape()));
  }

  [[nodiscard]] Value rule(const Pool& op) const {
    require(op.kind == BinaryOp::add);
    return unpool(g_, op, spatial_extents(own().shape()));
  }

  [[nodiscard]] Value rule(const auto& /*op*/) const { refuse_nonlinear(node_); }

  [[nodiscard]] const Value& own() const { return node_.operands()[which_]; }

  [[nodiscard]] const Value& primal(int position) const {
    require(!is_linear_[position]);
    return node_.operands()[position];
  }

  void require(bool is_linear) const {
    if (!is_linear) refuse_nonlinear(node_);
  }

  const Node& node_;
  const std::vector<bool>& is_linear_;
  Value g_;
  int which_;
};

/// The operands in which `node` is not linear.
Tangents primal_operands(const Node& node, const std::vector<bool>& is_linear) {
  Tangents primals(is_linear.size());
  for (std::size_t i = 0; i < primals.size(); ++i) {
    if (!is_linear[i]) primals[i] = node.operands()[i];
  }
  return primals;
}

Tangents transpose_composite(const Composite& op, const Node& node,
                             const std::vector<bool>& is_linear, const Tangents& cotangents) {
  const Tangents primals = primal_operands(node, is_linear);
  const std::ptrdiff_t covered = op.vjp ? std::ssize(op.vjp->results()) : 0;
  if (std::find(is_linear.begin() + covered, is_linear.end(), true) != is_linear.end()) {
    return transpose_call(*op.body, primals, cotangents);
  }
  // A linear function has one derivative everywhere, so the rule is taken at zero.
  const std::vector<Value>& results = op.body->results();
  const std::vector<Value> point =
      joined(with_zeros(primals, node.operands()), with_zeros(Tangents(results.size()), results));
  const std::vector<Value> found =
      inline_call(*op.vjp, joined(point, with_zeros(cotangents, results)));
  return joined(Tangents(found.begin(), found.end()), Tangents(primals.size() - found.size()));
}

}  // namespace

Tangents transpose_rule(const Node& node, const std::vector<bool>& is_linear,
                        const Tangents& cotangents) {
  if (const auto* op = node.as<Composite>(); op != nullptr && !guarded_op(node)) {
    return transpose_composite(*op, node, is_linear, cotangents);
  }
  if (const Region body = decomposition_of(node)) {
    return transpose_call(*body, primal_operands(node, is_linear), cotangents);
  }
  if (ops::is_all_reduce(node)) return {ops::all_reduce(cotangents.front().value())};
  if (is_control_flow(node.op())) return transpose_control(node, is_linear, cotangents);
  Tangents found(is_linear.size());
  for (int which = 0; which < std::ssize(found); ++which) {
    if (is_linear[which]) {
      found[which] = TransposeRules(node, is_linear, present(cotangents).front(), which).apply();
    }
  }
  return found;
}

void refuse_nonlinear(const Node& node) {
  fail(
      "{}a custom derivative rule must be linear in its tangents or cotangents to serve the "
      "other direction, and this {} is not",
      message_prefix(node.origin()), name_of(node.op()));
}

}  // namespace plait::transform
