#include "optimize/quantized/pack_rounded.hpp"

#include <algorithm>
#include <cmath>

#include "ir/build.hpp"
#include "ir/packed/rounded_blocks.hpp"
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
/// The same for a vector that lies across its blocks, or that is of the right operand.
constexpr double cost_of_rounding_across = 80;
/// The estimates are rough, and f32 is more accurate.
constexpr double least_i16_gain = 1.1;

/// The size near the usual one that needs the least padding.
std::int64_t choose_block_size(const Expr& depth, std::int64_t longest) {
  if (!depth.constant()) return std::min(usual_block, longest);
  const std::int64_t k = depth.offset();
  const auto cost = [&](std::int64_t size) {
    // A producer's kernel can round only what needs no padding, and does so in whole vectors.
    const double awkwardness = (k % size == 0 ? 1 : 1.1) * (size % 16 == 0 ? 1 : 1.03);
    const double imprecision = size > usual_block ? 1.07 : 1;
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

/// For stored weights this depends on K and N alone, where the CPU's dot products are any faster.
/// So a row has the same result in a batch of any size.
bool is_faster_in_i16(const Factors& given, const Factors& padded, std::int64_t block_size,
                      bool is_stored, const Target& target) {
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

  // The rest is for one row of the result.
  const double lanes = target.lanes(DType::f32);
  const double vectors = std::ceil(columns / lanes);
  const auto size = static_cast<double>(block_size);
  const double products = depth_of(padded) * vectors * (1 / speed + cost_of_scaling / size);
  const double own_elements = likely_count(padded.elements_for_a_row());
  const double each_vector =
      is_transposed(padded.left) ? cost_of_rounding_across : cost_of_rounding;
  const double left = own_elements * (each_vector / lanes + cost_of_a_scale / size);
  const double right =
      is_stored ? 0 : depth_of(padded) * vectors * cost_of_rounding_across / std::max(rows, 1.0);
  return (products + left + right) * least_i16_gain < depth_of(given) * vectors;
}

}  // namespace

std::optional<Value> product_in_i16(const Factors& factors, bool is_stored,
                                    const Arithmetic& arithmetic) {
  const Target& target = arithmetic.target;
  if (factors.right.dtype() != DType::f32 || factors.depth_axes().empty()) return std::nullopt;
  const Factors arranged = factors.with_depth_last();
  const std::int64_t size = choose_block_size(arranged.right.shape()[arranged.depth_axes().back()],
                                              arithmetic.longest_block.value_or(ir::largest_block));
  if (!is_faster_in_i16(arranged, arranged.with_depth_multiple_of(size), size, is_stored, target)) {
    return std::nullopt;
  }
  const Factors balanced =
      arithmetic.balances ? with_balanced_depth(arranged, is_stored) : arranged;
  Factors rounded = balanced.with_depth_multiple_of(size);
  rounded.left = ir::through_rounded_blocks(rounded.left, {DType::i16, size}, rounded.left.shape());
  rounded.right = through_rounded_panels(rounded.right, layout_for(rounded, target), size);
  return rounded.product();
}

}  // namespace plait::optimize
