// Ops that choose and order elements by their values. How many there are may depend on data.

#include "ops/movement/selection.hpp"

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/images/suppression.hpp"
#include "ops/movement/sorting.hpp"

namespace plait::onnx {
namespace {

Value non_zero(Call& call) {
  const Value& x = call.input(0);
  return ops::coordinates_of(ops::nonzero_positions(call, x), x.shape());
}

Value compress(Call& call) {
  const Value x = call.has("axis") ? call.input(0) : as_list(call.input(0));
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  require_rank(call.input(1), 1, 1);
  return take(x, ops::nonzero_positions(call, call.input(1)), axis);
}

Values top_k(Call& call) {
  call.ignore("sorted");  // Without it any order will do.
  const Value& x = call.input(0);
  const int axis = settle_axis(call.integer("axis", -1), x.rank());
  const Value k = call.opset() < 10 ? ir::from_extent(call.integer("k")) : single(call.input(1));
  const ops::Order order =
      call.flag("largest", true) ? ops::Order::descending : ops::Order::ascending;
  const auto [values, positions] = ops::top_k(x, axis, call.extent(k, "k"), order);
  return {values, positions};
}

Values unique_slices(Call& call) {
  const Value x = call.has("axis") ? call.input(0) : as_list(call.input(0));
  const int axis = settle_axis(call.integer("axis", 0), x.rank());
  const ops::UniqueResult found = ops::unique(call, x, axis, call.flag("sorted", true));
  return {found.values, found.firsts, found.inverse, found.counts};
}

Value non_max_suppression(Call& call) {
  const Value& boxes = call.float_input(0);
  return ops::non_max_suppression(
      call, boxes, call.float_input(1),
      {.most_per_class = optional_single(call, 2).value_or(ir::from_extent(0)),
       .most_overlap = optional_single(call, 3),
       .score_threshold = optional_single(call, 4),
       .is_centered = call.flag("center_point_box")});
}

}  // namespace

OpRows selection_ops() {
  return {
      {"Compress", compress},    {"NonMaxSuppression", non_max_suppression},
      {"NonZero", non_zero},     {"TopK", top_k},
      {"Unique", unique_slices},
  };
}

}  // namespace plait::onnx
