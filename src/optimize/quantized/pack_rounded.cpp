#include "optimize/quantized/pack_rounded.hpp"

#include <algorithm>
#include <cmath>

#include "ir/build.hpp"
#include "ir/packed/rounded_blocks.hpp"
#include "ir/packed/winograd.hpp"
#include "optimize/layout/views.hpp"
#include "optimize/quantized/balance_factors.hpp"
#include "optimize/quantized/pack_factors.hpp"
#include "target/integer_dots.hpp"

namespace plait::optimize {
namespace {

using ir::Factors;
using ir::Value;
using sym::Expr;

/// The error grows with the root of a block's size, and the time for scales with its inverse.
constexpr std::int64_t usual_block = 128;

// Costs are in multiply-adds of whole vectors of f32.

/// To scale a vector of a block's sums, and add it to those before.
constexpr double cost_of_scaling = 4;
/// To round a vector of the left operand, and to find the scale of one of its blocks.
constexpr double cost_of_rounding = 6;
constexpr double cost_of_a_scale = 30;
/// In training the floats are kept as well, so the codes are a further stream to write.
constexpr double cost_of_a_second_copy = 8;
/// To round a vector whose blocks run down the columns, beyond what packing it in f32 would cost.
constexpr double cost_of_rounding_in_tiles = 10;
/// To wait for a vector from beyond level 2, which a product in f32 that reads it in place does
/// not.
constexpr double cost_of_a_cold_vector = 12;
/// To round a vector of any other left operand that lies across its blocks, such as an image in
/// planes.
constexpr double cost_of_rounding_planes = 80;
/// The estimates are rough, and f32 is more accurate.
constexpr double least_i16_gain = 1.1;

/// A stack of smaller matrices that the call computes is likely to be an attention. Its softmax
/// would magnify the errors, and keys that a query does not see would enter the scales.
constexpr double least_side_in_a_stack = 256;

/// Whether the left operand lies in memory with its rows as neighbours, rather than its K.
bool is_rounded_by_columns(const Factors& factors) {
  const auto* op = std::get_if<ir::Contract>(&factors.op);
  return op != nullptr && !op->left_rest(factors.left.rank()).empty() &&
         is_innermost(factors.left, factors.left.rank() - 2);
}

/// The size near the usual one that needs the least padding. Training takes longer blocks.
std::int64_t choose_block_size(const Expr& depth, const Arithmetic& arithmetic) {
  const std::int64_t longest = arithmetic.longest_block.value_or(ir::largest_block);
  if (!depth.constant()) return std::min(usual_block, longest);
  const std::int64_t k = depth.offset();
  const auto cost = [&](std::int64_t size) {
    // A producer's kernel can round only what needs no padding, and does so in whole vectors.
    const double awkwardness = (k % size == 0 ? 1 : 1.1) * (size % 16 == 0 ? 1 : 1.03);
    const double imprecision = size > usual_block && !arithmetic.is_training ? 1.07 : 1;
    return static_cast<double>(ceil_div(depth, size).offset() * (size + 6)) * awkwardness *
           imprecision;
  };
  std::int64_t best = ir::block_unit;
  for (std::int64_t size = best; size <= std::min(longest, ir::largest_block);
       size += ir::block_unit) {
    if (cost(size) < cost(best)) best = size;
  }
  return best;
}

/// To round one element of the left operand.
double cost_of_left(const Factors& factors, double block_size, const Arithmetic& arithmetic) {
  const double lanes = arithmetic.target.lanes(DType::f32);
  if (is_rounded_by_columns(factors)) {
    const double rows = std::max(likely_count(factors.left.shape().end()[-2]), 1.0);
    return cost_of_rounding_in_tiles * std::ceil(rows / lanes) / rows;
  }
  const double each_vector =
      is_transposed(factors.left) ? cost_of_rounding_planes : cost_of_rounding;
  const bool keeps_floats = arithmetic.is_training && !is_winograd_points(factors.left);
  return (each_vector + (keeps_floats ? cost_of_a_second_copy : 0)) / lanes +
         cost_of_a_scale / block_size;
}

/// To round one vector of a right operand in the call.
double cost_of_right(const Factors& factors, const Target& target) {
  const bool is_large = likely_count(factors.right.type().elements()) * sizeof(float) >
                        static_cast<double>(target.level2_bytes) / 2;
  const bool is_copied_in_f32 = is_innermost(factors.right, factors.depth_axes().back()) ||
                                std::holds_alternative<ir::Conv>(factors.op);
  return cost_of_rounding_in_tiles + (is_large && !is_copied_in_f32 ? cost_of_a_cold_vector : 0);
}

/// For stored weights this depends on K and N alone, where the CPU's dot products are any faster.
/// So a row has the same result in a batch of any size.
bool is_faster_in_i16(const Factors& given, const Factors& padded, std::int64_t block_size,
                      bool is_stored, const Arithmetic& arithmetic) {
  const Target& target = arithmetic.target;
  const auto depth_of = [&](const Factors& factors) {
    return likely_count(sym::product(ir::pick(factors.right.shape(), factors.depth_axes())));
  };
  const auto* conv = std::get_if<ir::Conv>(&given.op);
  const ir::PanelLayout layout = layout_for(given, target);
  const double batches =
      conv != nullptr ? static_cast<double>(conv->groups)
                      : likely_count(sym::product(ir::pick(given.right.shape(), layout.batch)));
  const double weights = likely_count(given.right.type().elements());
  if (weights == 0) return false;
  const double columns = weights / depth_of(given) / batches;
  const double rows = likely_count(given.product().type().elements()) / columns / batches;
  const double speed = integer_dots(target).i16_speed;
  if (is_stored && speed == 1) {
    // All that it saves is bytes, and with so few rows a product waits for those.
    return rows * 2 <= target.lanes(DType::f32) &&
           weights * sizeof(float) > static_cast<double>(target.level2_bytes);
  }

  const bool is_stack = conv == nullptr && batches > 1 && !is_winograd_points(given.left);
  if (!is_stored && is_stack && std::max(rows, depth_of(given)) < least_side_in_a_stack)
    return false;

  // The rest is for one row of the result.
  const double lanes = target.lanes(DType::f32);
  const double vectors = std::ceil(columns / lanes);
  const auto size = static_cast<double>(block_size);
  const double products = depth_of(padded) * vectors * (1 / speed + cost_of_scaling / size);
  const double left =
      likely_count(padded.elements_for_a_row()) * cost_of_left(given, size, arithmetic);
  const double right =
      is_stored ? 0
                : depth_of(padded) * vectors * cost_of_right(given, target) / std::max(rows, 1.0);
  return (products + left + right) * least_i16_gain < depth_of(given) * vectors;
}

/// The contraction `factors`, whose depth is last, with its left operand rounded by columns. Its
/// depth is then two axes, the blocks and their terms.
Value product_by_columns(const Factors& factors, std::int64_t size, bool is_stored,
                         const Target& target) {
  const int left_axis = factors.left.rank() - 1;
  const int right_axis = factors.right.rank() - 1;
  Factors rounded = {factors.op, ir::through_rounded_columns(factors.left, size), {}};
  auto& op = std::get<ir::Contract>(rounded.op);
  op.left_sum = {left_axis - 1, left_axis + 1};
  op.right_sum = {right_axis, right_axis + 1};
  const ir::Shape shape = ir::joined(ir::first_of(factors.right.shape(), right_axis),
                                     ir::pick(rounded.left.shape(), op.left_sum));
  if (is_stored) {
    rounded.right = reshape(factors.with_depth_multiple_of(size).right, shape);
    rounded.right = through_rounded_panels(rounded.right, layout_for(rounded, target), size);
  } else {
    rounded.right = through_rounded_tiles(factors.right, layout_for(factors, target), size, shape);
  }
  return rounded.product();
}

Value product_by_rows(const Factors& factors, std::int64_t size, bool is_stored,
                      const Target& target) {
  Factors rounded = factors.with_depth_multiple_of(size);
  const ir::PanelLayout layout = layout_for(rounded, target);
  rounded.left = ir::through_rounded_blocks(rounded.left, {DType::i16, size}, rounded.left.shape());
  rounded.right = is_stored
                      ? through_rounded_panels(rounded.right, layout, size)
                      : through_rounded_tiles(factors.right, layout, size, rounded.right.shape());
  return rounded.product();
}

}  // namespace

std::optional<Value> product_in_i16(const Factors& factors, bool is_stored,
                                    const Arithmetic& arithmetic) {
  const Target& target = arithmetic.target;
  if (factors.right.dtype() != DType::f32 || factors.depth_axes().empty()) return std::nullopt;
  const Factors arranged = factors.with_depth_last();
  const std::int64_t size =
      choose_block_size(arranged.right.shape()[arranged.depth_axes().back()], arithmetic);
  if (!is_faster_in_i16(arranged, arranged.with_depth_multiple_of(size), size, is_stored,
                        arithmetic)) {
    return std::nullopt;
  }
  const Factors balanced =
      arithmetic.balances ? with_balanced_depth(arranged, is_stored) : arranged;
  return is_rounded_by_columns(balanced) ? product_by_columns(balanced, size, is_stored, target)
                                         : product_by_rows(balanced, size, is_stored, target);
}

}  // namespace plait::optimize
