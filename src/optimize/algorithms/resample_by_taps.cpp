#include "optimize/algorithms/resample_by_taps.hpp"

#include <algorithm>
#include <utility>

#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ops/images/combine_taps.hpp"
#include "ops/images/resample.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using ir::Shape;
using ir::Value;
using ops::Resampling;

/// Fewer leave too many lanes idle.
constexpr std::int64_t least_channels_in_lanes = 4;
/// Axes that are taken together multiply their taps.
constexpr std::int64_t most_joint_taps = 16;
/// A table has so many axes of points.
constexpr int most_joint_axes = 3;

ir::Expr elements_of(const Value& x, int first_axis, int end_axis) {
  return product(ir::pick(x.shape(), ir::axis_range(first_axis, end_axis)));
}

/// What is brought to a fixed size from any size is most often a photograph, which shrinks.
bool likely_grows(const ir::Expr& from, const ir::Expr& to) {
  return (from.constant() || !to.constant()) && likely(to) > likely(from);
}

/// `from_end` counts the axes of points that follow its own.
ops::TapTable table_of(const Resampling& resampling, const ir::Expr& extent, int from_end,
                       DType dtype) {
  Shape shape(ops::tap_table_rank, 1);
  shape[1] = resampling.positions.shape()[0];
  shape[ops::tap_table_rank - 1 - from_end] = resampling.positions.shape()[1];
  // The gather refuses an empty image, as the formula's does.
  const Value positions = reshape(take(ir::iota(extent), resampling.positions, 0), shape);
  if (!resampling.weights) return ops::unweighted(positions, dtype);
  const Value weights = reshape(*resampling.weights, shape);
  const Value is_unused = compare(CompareOp::equal, weights, like(weights, 0));
  return {select(is_unused, like(positions, -1), positions), weights};
}

/// Along neighbouring axes, in order. All that follows them is the channels.
Value resample_together(const Value& x, const std::vector<Resampling>& resamplings) {
  const int first = resamplings.front().axis;
  const int end = resamplings.back().axis + 1;
  const std::optional<Value>& weights = resamplings.front().weights;
  const DType dtype = weights ? weights->dtype() : ops::blending_dtype(x.dtype());
  Shape image = {elements_of(x, 0, first)};
  Shape result = x.shape();
  std::vector<ops::TapTable> tables;
  for (const Resampling& each : resamplings) {
    image.push_back(std::exchange(result[each.axis], each.positions.shape()[1]));
    tables.push_back(table_of(each, image.back(), end - 1 - each.axis, dtype));
  }
  image.push_back(elements_of(x, end, x.rank()));
  const Value y = reshape(ops::combine_taps(BinaryOp::add, reshape(x, image), tables), result);
  return weights ? y : cast(y, x.dtype());
}

/// The same for the last axes, with the one before them moved behind them.
Value resample_transposed(const Value& x, std::vector<Resampling> resamplings) {
  const int channels = resamplings.front().axis - 1;
  for (Resampling& each : resamplings) --each.axis;
  const Value y = resample_together(move_axis(x, channels, x.rank() - 1), resamplings);
  return move_axis(y, x.rank() - 1, channels);
}

/// Along neighbouring axes, if there are channels enough before or after them.
std::optional<Value> resample_in_lanes(const Value& x, const std::vector<Resampling>& resamplings) {
  const int first = resamplings.front().axis;
  const int end = resamplings.back().axis + 1;
  if (end < x.rank()) {
    if (likely(elements_of(x, end, x.rank())) < 2) return std::nullopt;
    return resample_together(x, resamplings);
  }
  if (first == 0) return std::nullopt;
  ir::Expr reads = elements_of(x, 0, first);
  for (const Resampling& each : resamplings) reads = reads * each.positions.type().elements();
  const bool skips_most_pixels =
      resamplings.front().weights && ops::is_sparse_reading(reads, x.type().elements());
  if (likely(x.shape()[first - 1]) < least_channels_in_lanes && !skips_most_pixels) {
    return std::nullopt;
  }
  return resample_transposed(x, resamplings);
}

bool go_together(const std::vector<Resampling>& resamplings) {
  ir::Expr taps = 1;
  for (const Resampling& each : resamplings) taps = taps * each.positions.shape()[0];
  const int count = static_cast<int>(resamplings.size());
  return count <= most_joint_axes && resamplings.back().axis - resamplings.front().axis < count &&
         prove_less_equal(taps, most_joint_taps);
}

Value resample_in_turn(Value x, std::vector<Resampling> resamplings) {
  // The last axis costs two transposes, so it comes when the image is smallest.
  const auto turn_of = [&](const Resampling& each) {
    const bool grows = likely_grows(x.shape()[each.axis], each.positions.shape()[1]);
    return std::pair(each.axis == x.rank() - 1 ? 1 : (grows ? 2 : 0), each.axis);
  };
  std::ranges::sort(resamplings, {}, turn_of);
  for (const Resampling& each : resamplings) {
    const std::optional<Value> y = each.weights ? resample_in_lanes(x, {each}) : std::nullopt;
    x = y ? *y : ops::resample_axis(x, each);
  }
  return x;
}

/// `resamplings` are in the order of their axes.
Value resample_all(const Value& x, const std::vector<Resampling>& resamplings) {
  const std::optional<Value> y =
      go_together(resamplings) ? resample_in_lanes(x, resamplings) : std::nullopt;
  return y ? *y : resample_in_turn(x, resamplings);
}

rewrite::Replacement by_taps(const rewrite::Match& match) {
  const Value& x = match.root().operand(0);
  std::vector<Resampling> resamplings =
      ops::resamplings_of(match.root().node->operands(), match.root().as<ir::Composite>()->axes);
  std::ranges::sort(resamplings, {}, &Resampling::axis);
  if (resamplings.empty() || (!resamplings.front().weights && !is_float(x.dtype())) ||
      std::ranges::adjacent_find(resamplings, {}, &Resampling::axis) != resamplings.end()) {
    return std::nullopt;
  }
  // A batch is among the axes only where it cannot be proved to keep its size. It goes apart.
  const Resampling batch = resamplings.front();
  if (batch.axis != 0 || x.rank() < 3 || resamplings.size() == 1)
    return resample_all(x, resamplings);
  resamplings.erase(resamplings.begin());
  const bool grows = likely_grows(x.type().elements(), match.root().type().elements());
  if (batch.positions.shape()[0].constant()) {
    // Written out, a few taps suit any layout, so they go where the image is smaller.
    return grows ? resample_all(ops::resample_axis(x, batch), resamplings)
                 : ops::resample_axis(resample_all(x, resamplings), batch);
  }
  // A kernel of taps must not meet the last axis's transposes, which are at that same end.
  return grows ? resample_in_turn(resample_all(x, resamplings), {batch})
               : resample_all(resample_in_turn(x, {batch}), resamplings);
}

}  // namespace

ir::Function resample_by_taps(const ir::Function& f, rewrite::Control& control) {
  const auto is_resample = [](const Value& y) {
    return as_composite(y, ops::resample_kind) != nullptr;
  };
  return apply_once(f, {{"resample_by_taps", rewrite::any().where(is_resample), by_taps}}, control);
}

}  // namespace plait::optimize
