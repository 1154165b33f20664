#include "transform/vmap.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/error.hpp"
#include "ir/build.hpp"
#include "ir/windows.hpp"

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
  BatchingRules(const Node& node, std::vector<Value> operands, Expr extent)
      : node_(node), operands_(std::move(operands)), extent_(std::move(extent)) {}

  std::vector<Value> apply() {
    return std::visit([&](const auto& op) { return as_list(rule(op)); }, node_.op());
  }

 private:
  Value rule(const ToExtent& op) {
    fail("{}vmap: the extent \"{}\" would differ along the mapped axis",
         message_prefix(node_.origin()), op.symbol.name());
  }

  Value rule(const Reshape& op) { return on_all(Reshape{joined({extent_}, op.shape)}); }
  Value rule(const Expand& op) { return on_all(Expand{joined({extent_}, op.shape)}); }
  Value rule(const Permute& op) { return on_all(Permute{joined({0}, shifted(op.order))}); }
  Value rule(const Concat& op) { return on_all(Concat{op.axis + 1}); }
  Value rule(const Gather& op) { return on_all(Gather{op.axis + 1}); }
  Value rule(const Scatter& op) { return on_all(Scatter{op.axis + 1}); }
  Value rule(const Reduce& op) { return on_all(Reduce{op.kind, shifted(op.axes)}); }
  Value rule(const Cumulate& op) { return on_all(Cumulate{op.kind, op.axis + 1, op.reverse}); }
  Value rule(const Pool& op) { return unfold_batch(make(op, {merge_axes(operands_[0], 0, 2)})); }

  Value rule(const Slice& op) {
    return on_all(
        Slice{joined({0}, op.starts), joined({1}, op.steps), joined({extent_}, op.shape)});
  }

  Value rule(const Pad& op) {
    const Pad wider = {joined({0}, op.before), joined({0}, op.after)};
    if (!is_mapped(1)) return make(wider, operands_);
    const Value inside = zeros({DType::boolean, node_.operands()[0].shape()});
    const Value is_fill = make(op, {inside, scalar(DType::boolean, 1)});
    const Value padded = make(wider, {mapped(0), scalar(operands_[1].dtype(), 0)});
    return select(is_fill, unsqueeze(operands_[1], axis_range(1, padded.rank())), padded);
  }

  Value rule(Contract op) {
    const int batch = static_cast<int>(op.left_batch.size());
    const int left_rest = static_cast<int>(op.left_rest(node_.operands()[0].rank()).size());
    if (is_mapped(0)) {
      op = {shifted(op.left_batch), op.right_batch, shifted(op.left_sum), op.right_sum};
    }
    if (is_mapped(1)) {
      op = {op.left_batch, shifted(op.right_batch), op.left_sum, shifted(op.right_sum)};
    }
    if (!is_mapped(1)) return move_axis(make(op, operands_), batch, 0);
    if (!is_mapped(0)) return move_axis(make(op, operands_), batch + left_rest, 0);
    return on_all(Contract{joined({0}, op.left_batch), joined({0}, op.right_batch), op.left_sum,
                           op.right_sum});
  }

  Value rule(const Conv& op) {
    if (!is_mapped(1)) {
      return unfold_batch(make(op, {merge_axes(operands_[0], 0, 2), operands_[1]}));
    }
    if (!is_mapped(0)) return conv_as_features(op);
    return extent_.constant().value_or(0) > 0 ? conv_as_groups(op) : conv_of_patches(op);
  }

  std::vector<Value> rule(const Composite& op) {
    // A derivative rule, custom or along `axes`, counts on all the operands being mapped alike.
    const bool maps_all = op.jvp || op.vjp || !op.axes.empty();
    AxisList inputs;
    for (int i = 0; i < std::ssize(operands_); ++i) {
      if (maps_all) operands_[i] = mapped(i);
      if (is_mapped(i)) inputs.push_back(i);
    }
    const auto map = [&](const Function& region, const AxisList& positions) {
      return std::make_shared<const Function>(vmap(region, positions, extent_));
    };
    const auto map_rule = [&](const std::shared_ptr<const Function>& region) {
      return region ? map(*region, axis_range(0, static_cast<int>(region->parameters().size())))
                    : nullptr;
    };
    const Composite wider = {op.kind, map(*op.body, inputs), shifted(op.axes), map_rule(op.jvp),
                             map_rule(op.vjp)};
    return results_of(make_node(wider, operands_));
  }

  /// Elementwise ops; leaves have nothing to map.
  Value rule(const auto& op) { return on_all(op); }

  /// One input and many weights: each group gets the features of them all.
  Value conv_as_features(const Conv& op) {
    const int last = operands_[0].rank() - 1;
    const Expr width = floor_div(operands_[1].shape().back(), op.groups);
    const Value weights = move_axis(split_last(operands_[1], {op.groups, width}), 0, last + 1);
    const Value y = make(op, {operands_[0], merge_axes(weights, last, 3)});
    return merge_axes(move_axis(split_last(y, {op.groups, extent_, width}), last + 1, 0), last + 1,
                      2);
  }

  Value conv_as_groups(const Conv& op) {
    const int last = operands_[0].rank() - 2;
    const auto fold = [&](const Value& x) { return merge_axes(move_axis(x, 0, last), last, 2); };
    const Value y = make(Conv{op.window, op.groups * extent_.offset()},
                         {fold(operands_[0]), fold(operands_[1])});
    return move_axis(split_last(y, {extent_, operands_[1].shape().back()}), last, 0);
  }

  /// The number of groups cannot be symbolic, but a contraction's batch can.
  Value conv_of_patches(const Conv& op) {
    const int count = static_cast<int>(op.window.size());
    const Value& w = operands_[1];
    const Value x = merge_axes(operands_[0], 0, 2);
    const Value taps = unfold_batch(patches(x, op.window, scalar(x.dtype(), 0)));
    Contract axes = {{0, 2 * count + 2}, {0, count + 2}, {}, axis_range(1, count + 2)};
    for (int i = 0; i <= count; ++i) axes.left_sum.push_back(2 * i + 3);
    const Value y =
        make(axes, {split_last(taps, {op.groups, w.shape()[count + 1]}),
                    split_last(w, {op.groups, floor_div(w.shape().back(), op.groups)})});
    return reshape(move_axis(y, 1, count + 2), joined({extent_}, node_.types().front().shape));
  }

  /// Parts the mapped axis from the first operand's batch axis again.
  Value unfold_batch(const Value& x) {
    return reshape(x, joined({extent_, node_.operands()[0].shape().front()},
                             Shape(x.shape().begin() + 1, x.shape().end())));
  }

  bool is_mapped(int position) { return operands_[position] != node_.operands()[position]; }

  Value mapped(int position) {
    const Value& x = operands_[position];
    return is_mapped(position) ? x : broadcast_to(x, joined({extent_}, x.shape()));
  }

  Value on_all(Op op) {
    for (int i = 0; i < std::ssize(operands_); ++i) operands_[i] = mapped(i);
    return make(std::move(op), operands_);
  }

  static std::vector<Value> as_list(Value value) { return {std::move(value)}; }
  static std::vector<Value> as_list(std::vector<Value> values) { return values; }

  const Node& node_;
  std::vector<Value> operands_;
  Expr extent_;
};

}  // namespace

Function vmap(const Function& function, const std::vector<int>& inputs, const Expr& extent) {
  // What does not depend on the inputs stays as it is, and so do the binders.
  std::unordered_map<Value, Value> mapped;
  const auto latest = [&](std::vector<Value> values) {
    for (Value& value : values) {
      if (const auto found = mapped.find(value); found != mapped.end()) value = found->second;
    }
    return values;
  };
  const auto wider = [&](const Value& x) { return joined({extent}, x.shape()); };
  for (const Value& input : pick(function.parameters(), inputs)) {
    const OriginScope scope(input.node->origin());
    mapped[input] = make(Parameter{{input.dtype(), wider(input)}});
  }
  for (const NodePtr& node : function.nodes()) {
    std::vector<Value> operands = latest(node->operands());
    if (operands == node->operands()) continue;
    const OriginScope scope(node->origin());
    const std::vector<Value> results = BatchingRules(*node, std::move(operands), extent).apply();
    for (const Value& result : results_of(node)) {
      mapped[result] = with_shape(results[result.index], wider(result));
    }
  }
  std::vector<Value> results;
  for (const Value& result : function.results()) {
    results.push_back(mapped.contains(result) ? mapped[result]
                                              : broadcast_to(result, wider(result)));
  }
  return {latest(function.parameters()), std::move(results), function.effects()};
}

}  // namespace plait::transform
