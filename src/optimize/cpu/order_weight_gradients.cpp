#include "optimize/cpu/order_weight_gradients.hpp"

#include <algorithm>
#include <utility>

#include "ir/build.hpp"
#include "optimize/layout/views.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using ir::axis_range;
using ir::joined;
using ir::Value;

/// Whether the kernel has its channels, which are the batch, outermost in memory.
bool sums_a_batch(const Value& y) {
  const ir::Conv& op = *y.as<ir::Conv>();
  const int count = static_cast<int>(op.window.size());
  const auto* turn = y.operand(1).as<ir::Permute>();
  return op.groups == 1 && is_float(y.dtype()) && turn != nullptr &&
         turn->order == joined(axis_range(1, count + 1), {0, count + 1});
}

Value with_batch_summed_first(const rewrite::Match& match) {
  const Value& y = match.root();
  ir::Window window = y.as<ir::Conv>()->window;
  const int count = static_cast<int>(window.size());
  const Value images =
      permuted(y.operand(0), joined(joined({count + 1}, axis_range(1, count + 1)), {0}));
  const Value& cotangent = y.operand(1).operand(0);

  const auto is_whole = [](const ir::WindowAxis& axis) {
    return axis.before == 0 && axis.after == 0 && axis.dilation == 1;
  };
  if (std::ranges::all_of(window, is_whole) &&
      ir::first_of(images.shape(), count + 1) == ir::first_of(cotangent.shape(), count + 1)) {
    const ir::AxisList pixels = axis_range(0, count + 1);
    return reshape(ir::make(ir::Contract{{}, {}, pixels, pixels}, {images, cotangent}), y.shape());
  }

  // The batch becomes an axis of the window, whose kernel may not be empty.
  const ir::Expr& batch = images.shape().front();
  window.insert(window.begin(), {.kernel = max(batch, 1), .after = max(batch, 1) - batch});
  ir::Shape before(images.rank(), 0);
  ir::Shape after(images.rank(), 0);
  after.front() = window.front().after;
  const Value kernel = pad_or_slice(cotangent, before, after, like(y, 0));
  for (int axis = 0; axis <= count; ++axis) {
    before[axis] = std::exchange(window[axis].before, 0);
    after[axis] = std::exchange(window[axis].after, 0);
  }
  const Value padded = pad_or_slice(images, before, after, like(y, 0));
  const Value sums = ir::make(
      ir::Conv{window},
      {unsqueeze(move_axis(padded, count + 1, 0), {count + 2}), unsqueeze(kernel, {count + 1})});
  return reshape(sums, y.shape());
}

}  // namespace

ir::Function order_weight_gradients(const ir::Function& f, rewrite::Control& control) {
  const rewrite::Rule rule = {"sum_batch_first", rewrite::op<ir::Conv>().where(sums_a_batch),
                              with_batch_summed_first};
  return apply_once(f, {rule}, control);
}

}  // namespace plait::optimize
