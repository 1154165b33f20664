#include "optimize/algorithms/depthwise_weight_gradients.hpp"

#include "ir/build.hpp"
#include "optimize/layout/views.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// With more features to a group, a GEMM fills enough of its lanes.
constexpr std::int64_t most_multiplier = 4;

bool sums_a_batch_in_each_group(const Value& y) {
  const ir::Conv& op = *y.as<ir::Conv>();
  const Value& x = y.operand(0);
  return op.groups > 1 && is_float(y.dtype()) && x.shape().front() == 1 &&
         x.as<ir::Reshape>() != nullptr && x.operand(0).as<ir::Permute>() != nullptr &&
         x.operand(0).shape() == ir::joined(ir::first_of(x.shape(), x.shape().size() - 1),
                                            {op.groups, y.operand(1).shape().end()[-2]}) &&
         y.operand(1).as<ir::Permute>() != nullptr &&
         prove_less_equal(y.shape().back(), most_multiplier * op.groups);
}

Value with_batch_in_window(const rewrite::Match& match) {
  const Value& y = match.root();
  ir::Conv op = *y.as<ir::Conv>();
  const int count = static_cast<int>(op.window.size());
  const Value turned =
      permuted(y.operand(0).operand(0), ir::joined({0, count + 2}, ir::axis_range(1, count + 2)));
  const bool is_in_order =
      turned.as<ir::Permute>() != nullptr &&
      moves_only_unit_axes(turned.operand(0).shape(), turned.as<ir::Permute>()->order);
  const Value images = is_in_order ? reshaped(turned.operand(0), turned.shape()) : turned;
  const Value cotangent = permuted(
      y.operand(1), ir::joined(ir::joined({count}, ir::axis_range(0, count)), {count + 1}));

  // A kernel may not be empty.
  const ir::Expr& batch = cotangent.shape().front();
  op.window.insert(op.window.begin(), {.kernel = max(batch, 1), .after = max(batch, 1) - batch});
  ir::Shape after(cotangent.rank(), 0);
  after.front() = op.window.front().after;
  const Value kernel = pad_or_slice(cotangent, ir::Shape(after.size(), 0), after, like(y, 0));
  return reshape(ir::make(op, {images, unsqueeze(kernel, {count + 1})}), y.shape());
}

}  // namespace

ir::Function depthwise_weight_gradients(const ir::Function& f, rewrite::Control& control) {
  const rewrite::Rule rule = {"depthwise_weight_gradient",
                              rewrite::op<ir::Conv>().where(sums_a_batch_in_each_group),
                              with_batch_in_window};
  return apply_once(f, {rule}, control);
}

}  // namespace plait::optimize
