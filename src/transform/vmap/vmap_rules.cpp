// The batching rules of primitives and composites.

#include "ir/composite.hpp"
#include "ir/decomposable/attention.hpp"
#include "ir/windows.hpp"
#include "transform/autodiff/guarded.hpp"
#include "transform/shared_table.hpp"
#include "transform/vmap/batching.hpp"
#include "transform/vmap/vmap.hpp"

namespace plait::transform {
namespace {

using namespace ir;

AxisList shifted(AxisList axes) {
  for (int& axis : axes) ++axis;
  return axes;
}

/// `x` with the `count` axes from `first` on as one.
Value merge_axes(const Value& x, int first, int count) {
  const auto part = [&](int from, int end) { return pick(x.shape(), axis_range(from, end)); };
  return reshape(x, joined(joined(part(0, first), {product(part(first, first + count))}),
                           part(first + count, x.rank())));
}

Value split_last(const Value& x, const Shape& parts) {
  return reshape(x, joined(Shape(x.shape().begin(), x.shape().end() - 1), parts));
}

/// Each rule gives a node's results with the mapped axis first. One operand at least has that axis.
class BatchingRules {
 public:
  explicit BatchingRules(Mapped at) : at_(std::move(at)) {}

  std::vector<Value> apply() {
    return std::visit([&](const auto& op) { return as_list(rule(op)); }, at_.node.op());
  }

 private:
  Value rule(const Reshape& op) { return on_all(Reshape{joined({at_.extent}, op.shape)}); }
  Value rule(const Expand& op) { return on_all(Expand{joined({at_.extent}, op.shape)}); }
  Value rule(const Permute& op) { return on_all(Permute{joined({0}, shifted(op.order))}); }
  Value rule(const Concat& op) { return on_all(Concat{op.axis + 1}); }
  Value rule(const Scatter& op) { return on_all(Scatter{op.axis + 1, op.kind}); }
  Value rule(const Sort& op) { return on_all(Sort{op.axis + 1, op.count, op.descending}); }
  Value rule(const Reduce& op) { return on_all(Reduce{op.kind, shifted(op.axes)}); }
  Value rule(const Cumulate& op) { return on_all(Cumulate{op.kind, op.axis + 1, op.reverse}); }
  Value rule(const Pool& op) { return unfold_batch(make(op, {merge_axes(at_.operands[0], 0, 2)})); }

  Value rule(UpdateSlice op) {
    ++op.axis;
    return on_all(op);
  }

  Value rule(const Gather& op) {
    if (at_.is_mapped(0)) return on_all(Gather{op.axis + 1});
    return gather_from_source(at_.spread(0), at_.spread(1), op.axis + 1);
  }

  Value rule(const Slice& op) {
    return on_all(
        Slice{joined({0}, op.starts), joined({1}, op.steps), joined({at_.extent}, op.shape)});
  }

  Value rule(const Pad& op) {
    const Pad wider = {joined({0}, op.before), joined({0}, op.after)};
    if (!at_.is_mapped(1)) return make(wider, at_.operands);
    const Value inside = zeros({DType::boolean, at_.node.operands()[0].shape()});
    const Value is_fill = make(op, {inside, scalar(DType::boolean, 1)});
    const Value padded = make(wider, {at_.spread(0), scalar(at_.operands[1].dtype(), 0)});
    return select(is_fill, unsqueeze(at_.operands[1], axis_range(1, padded.rank())), padded);
  }

  Value rule(Contract op) {
    const int batch = static_cast<int>(op.left_batch.size());
    const int left_rest = static_cast<int>(op.left_rest(at_.node.operands()[0].rank()).size());
    if (at_.is_mapped(0)) {
      op.left_batch = shifted(op.left_batch);
      op.left_sum = shifted(op.left_sum);
    }
    if (at_.is_mapped(1)) {
      op.right_batch = shifted(op.right_batch);
      op.right_sum = shifted(op.right_sum);
    }
    if (!at_.is_mapped(1)) return move_axis(make(op, at_.operands), batch, 0);
    if (!at_.is_mapped(0)) return move_axis(make(op, at_.operands), batch + left_rest, 0);
    return on_all(Contract{joined({0}, op.left_batch), joined({0}, op.right_batch), op.left_sum,
                           op.right_sum, op.compute});
  }

  Value rule(const Conv& op) {
    if (!at_.is_mapped(1)) {
      return unfold_batch(make(op, {merge_axes(at_.operands[0], 0, 2), at_.operands[1]}));
    }
    if (!at_.is_mapped(0)) return conv_as_features(op);
    return at_.extent.constant().value_or(0) > 0 ? conv_as_groups(op) : conv_of_patches(op);
  }

  std::vector<Value> rule(const Composite& op) {
    // A derivative rule that takes several operands, or `axes`, counts on all being mapped alike.
    const bool maps_all = op.jvp || op.vjp || !op.axes.empty() || guarded_op(at_.node);
    AxisList inputs;
    for (int i = 0; i < std::ssize(at_.operands); ++i) {
      if (maps_all) at_.operands[i] = at_.spread(i);
      if (at_.is_mapped(i)) inputs.push_back(i);
    }
    const auto map = [&](const Function& region, const AxisList& positions) {
      return std::make_shared<const Function>(vmap(region, positions, at_.extent));
    };
    const auto map_rule = [&](const std::shared_ptr<const Function>& region) {
      return region ? map(*region, axis_range(0, static_cast<int>(region->parameters().size())))
                    : nullptr;
    };
    const Composite wider = {op.kind, map(*op.body, inputs), shifted(op.axes), map_rule(op.jvp),
                             map_rule(op.vjp)};
    return results_of(make_node(wider, at_.operands));
  }

  std::vector<Value> rule(const Barrier& op) {
    for (int i = 0; i < std::ssize(at_.operands); ++i) at_.operands[i] = at_.spread(i);
    return results_of(make_node(op, at_.operands));
  }

  std::vector<Value> rule(const Attention& op) { return with_one_more_batch_axis(op); }
  std::vector<Value> rule(const AttentionBackward& op) { return with_one_more_batch_axis(op); }
  std::vector<Value> rule(const Decomposable auto& /*op*/) { return by_decomposition(); }

  /// Elementwise ops; leaves have nothing to map.
  Value rule(const auto& op) { return on_all(op); }

  std::vector<Value> by_decomposition() {
    const std::string kind = "mapped_" + std::string(name_of(at_.node.op()));
    return rule(Composite{kind, decomposition_of(at_.node)});
  }

  std::vector<Value> with_one_more_batch_axis(const Op& attention) {
    constexpr int scale = AttentionOperands::scale_position;
    if (at_.is_mapped(scale)) return by_decomposition();
    for (int i = 0; i < std::ssize(at_.operands); ++i) {
      if (i != scale) at_.operands[i] = at_.spread(i);
    }
    return results_of(make_node(attention, at_.operands));
  }

  /// One input and many weights: each group gets the features of them all.
  Value conv_as_features(const Conv& op) {
    const int last = at_.operands[0].rank() - 1;
    const Expr width = floor_div(at_.operands[1].shape().back(), op.groups);
    const Value weights = move_axis(split_last(at_.operands[1], {op.groups, width}), 0, last + 1);
    const Value y = make(op, {at_.operands[0], merge_axes(weights, last, 3)});
    return merge_axes(move_axis(split_last(y, {op.groups, at_.extent, width}), last + 1, 0),
                      last + 1, 2);
  }

  Value conv_as_groups(const Conv& op) {
    const int last = at_.operands[0].rank() - 2;
    const auto fold = [&](const Value& x) { return merge_axes(move_axis(x, 0, last), last, 2); };
    const Value y = make(Conv{op.window, op.groups * at_.extent.offset(), op.compute},
                         {fold(at_.operands[0]), fold(at_.operands[1])});
    return move_axis(split_last(y, {at_.extent, at_.operands[1].shape().back()}), last, 0);
  }

  /// The number of groups cannot be symbolic, but a contraction's batch can.
  Value conv_of_patches(const Conv& op) {
    const int count = static_cast<int>(op.window.size());
    const Value& w = at_.operands[1];
    const Value x = merge_axes(at_.operands[0], 0, 2);
    const Value taps = unfold_batch(patches(x, op.window, scalar(x.dtype(), 0)));
    Contract axes = {{0, 2 * count + 2}, {0, count + 2}, {}, axis_range(1, count + 2), op.compute};
    for (int i = 0; i <= count; ++i) axes.left_sum.push_back(2 * i + 3);
    const Value y =
        make(axes, {split_last(taps, {op.groups, w.shape()[count + 1]}),
                    split_last(w, {op.groups, floor_div(w.shape().back(), op.groups)})});
    return reshape(move_axis(y, 1, count + 2),
                   joined({at_.extent}, at_.node.types().front().shape));
  }

  /// Parts the mapped axis from the first operand's batch axis again.
  Value unfold_batch(const Value& x) {
    return reshape(x, joined({at_.extent, at_.node.operands()[0].shape().front()},
                             Shape(x.shape().begin() + 1, x.shape().end())));
  }

  Value on_all(Op op) {
    for (int i = 0; i < std::ssize(at_.operands); ++i) at_.operands[i] = at_.spread(i);
    return make(std::move(op), at_.operands);
  }

  static std::vector<Value> as_list(Value value) { return {std::move(value)}; }
  static std::vector<Value> as_list(std::vector<Value> values) { return values; }

  Mapped at_;
};

}  // namespace

Values batching_rule(Mapped at) {
  if (is_control_flow(at.node.op()) || at.node.as<Custom>() != nullptr) return map_control(at);
  return BatchingRules(std::move(at)).apply();
}

}  // namespace plait::transform
