#include "optimize/cpu/split_long_sums.hpp"

#include "ir/build.hpp"
#include "ir/packed/factors.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// A larger result has enough tiles for many threads.
constexpr std::int64_t most_split_results = 8192;
constexpr std::int64_t most_sum_parts = 32;
/// Fewer would not repay the kernel that adds them.
constexpr std::int64_t least_sum_parts = 4;
/// The sums of a shorter part would take much of its time to store and add.
constexpr std::int64_t least_part_depth = 2048;

/// Cuts the first of the `sum` axes in two, of which the outer becomes the first `batch` axis.
Value with_parts_as_batch(const Value& x, std::int64_t parts, ir::AxisList& batch,
                          ir::AxisList& sum) {
  const int cut = sum.front();
  ir::Shape shape = x.shape();
  shape[cut] = floor_div(shape[cut], parts);
  shape.insert(shape.begin() + cut, parts);
  for (ir::AxisList* axes : {&batch, &sum}) {
    for (int& axis : *axes) axis += axis >= cut ? 1 : 0;
  }
  batch.insert(batch.begin(), cut);
  return reshape(x, shape);
}

rewrite::Replacement in_parts(const rewrite::Match& match) {
  const Value& y = match.root();
  ir::Contract op = *y.as<ir::Contract>();
  const ir::Factors factors = ir::Factors::of(*y.node);
  // With one row or column it is a reduction, which shares out its own work.
  if (op.left_sum.empty() || byte_size(y.dtype()) < sizeof(float) || factors.rows() == 1 ||
      factors.columns() == 1 || !prove_less_equal(y.type().elements(), most_split_results) ||
      match.facts().is_constant(factors.left) || match.facts().is_constant(factors.right)) {
    return std::nullopt;
  }
  const ir::Shape depth = ir::pick(factors.left.shape(), op.left_sum);
  if (!product(depth).constant() || depth != ir::pick(factors.right.shape(), op.right_sum)) {
    return std::nullopt;
  }
  std::int64_t parts = std::min(product(depth).offset() / least_part_depth, most_sum_parts);
  while (parts >= least_sum_parts && mod(depth.front(), parts) != 0) --parts;
  if (parts < least_sum_parts) return std::nullopt;
  const Value left = with_parts_as_batch(factors.left, parts, op.left_batch, op.left_sum);
  const Value right = with_parts_as_batch(factors.right, parts, op.right_batch, op.right_sum);
  return reduce(BinaryOp::add, ir::make(op, {left, right}), {0});
}

}  // namespace

ir::Function split_long_sums(const ir::Function& f, rewrite::Control& control) {
  return apply_once(f, {{"split_long_sums", rewrite::op<ir::Contract>(), in_parts}}, control);
}

}  // namespace plait::optimize
