#include "optimize/quantized/pack_quantized.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "ir/build.hpp"
#include "ir/decomposable/dequantize.hpp"
#include "ir/function.hpp"
#include "ir/packed/quantized_panels.hpp"
#include "ir/packed/rounded_blocks.hpp"
#include "ir/weights/facts.hpp"
#include "ir/weights/repetition.hpp"
#include "target/integer_dots.hpp"

namespace plait::optimize {
namespace {

using ir::all_along;
using ir::Factors;
using ir::Value;
using sym::Expr;

/// With fewer weights for each scale, the scales would take more room than the codes save.
constexpr std::int64_t least_scale_block = 8;

/// Activations share a scale in the weights' own blocks, within these limits. A shorter block
/// spends its time on scales, and a longer one lets an outlier flatten too many of its neighbours.
constexpr std::int64_t least_activation_block = 16;
constexpr std::int64_t most_activation_block = ir::largest_block;
/// Where the weights have no blocks, an i8 has this one, or half of it if that divides K better.
constexpr std::int64_t free_activation_block = 64;

/// Blocks of codes are short, so a tile had better keep its f32 sums in registers beside the
/// integer ones. That leaves room for so many vectors.
constexpr int short_block_vectors = 2;

/// `x`, with zeros after its last element along `axis` up to `extent`.
Value filled_to(const Value& x, int axis, const Expr& extent) {
  const ir::Shape none(x.rank(), 0);
  ir::Shape after = none;
  after[axis] = extent - x.shape()[axis];
  return pad(x, none, after, like(x, 0));
}

Value in_blocks(const Value& x, const Expr& blocks) {
  const ir::Shape kept = ir::first_of(x.shape(), x.rank() - 1);
  return reshape(x, ir::joined(kept, {blocks, floor_div(x.shape().back(), blocks)}));
}

Value packed_along(const Value& codes, int axis, const ir::WeightFormat& format) {
  const int last = codes.rank() - 1;
  return move_axis(pack_codes(move_axis(codes, axis, last), format), last, axis);
}

/// Weights that were bf16 before they were quantized mostly have scales that are too, though the
/// file keeps them as f32. At 4 bits, that is a tenth of all that decoding reads.
Value in_fewest_bytes(const Value& table) {
  const Value* source = &table;
  while (is_view(source->node->op())) source = &source->operand(0);
  const bool fits = table.dtype() == DType::f32 && ask(*source, {ir::Question::Kind::fits_bf16});
  return fits ? cast(table, DType::bf16) : table;
}

/// A block's integer sum meets the weights' scale before the activations', and might overflow.
bool has_extreme_entries(const Value& table) {
  const ir::Function behind({}, {table});
  return std::ranges::any_of(behind.nodes(), [](const ir::NodePtr& node) {
    const Value x = {node, 0};
    return (is_stored(x) || x.as<ir::Parameter>() != nullptr) && is_float(x.dtype()) &&
           x.dtype() != DType::f16 && !ask(x, {ir::Question::Kind::is_moderate});
  });
}

/// The integers to which activations are rounded beside these codes: bytes where `target` can
/// multiply by those exactly. Absent if it multiplies no integers faster than floats.
std::optional<DType> activation_dtype(const ir::WeightFormat& format, const Target& target) {
  const IntegerDots dots = integer_dots(target);
  if (format.bits <= dots.code_bits) return DType::i8;
  return dots.i16_speed > 1 ? std::optional(DType::i16) : std::nullopt;
}

Value with_quantized_panels(Factors factors, const ir::QuantizedOperand& operand,
                            const Target& target) {
  ir::PanelLayout layout = layout_for(factors, target);
  if (is_from_rounded_blocks(factors.left)) {
    layout.width = std::min(layout.width, short_block_vectors * target.lanes(DType::f32));
  }
  factors.right = through_quantized_panels(operand, layout);
  return factors.product();
}

/// Each tap of the window has one scale for all its channels.
std::optional<Value> convolution_by_taps(const Factors& given, const Dequantized& weights,
                                         const Target& target) {
  const int axis = given.depth_axes().back();
  if (common_repetition(weights.tables)[axis] != all_along ||
      given.right.shape()[axis].offset() < least_scale_block) {
    return std::nullopt;
  }
  const Factors factors = Factors{given.op, given.left, weights.codes}.with_depth_multiple_of(
      codes_per_step(*weights.format));
  ir::QuantizedOperand operand = {weights.format,
                                  packed_along(factors.right, axis, *weights.format)};
  for (const Value& table : weights.tables) operand.tables.push_back(slice(table, axis, 0, 1));
  return with_quantized_panels(factors, operand, target);
}

/// A contraction by quantized weights, with K as one axis, the last of both operands.
class QuantizedContraction {
 public:
  QuantizedContraction(const Factors& given, const Dequantized& weights, const Target& target)
      : format_(*weights.format), target_(target) {
    const auto arranged = [&](const Value& x) {
      return Factors{given.op, given.left, x}.with_depth_last();
    };
    factors_ = arranged(weights.codes);
    axis_ = factors_.right.rank() - 1;
    weights_ = weights.map([&](const Value& x) { return arranged(x).right; });
    if (weights.stored && given.depth_axes() == ir::AxisList{weights.stored->axis}) {
      const auto& op = std::get<ir::Contract>(given.op);
      bytes_ =
          permute(weights.stored->bytes,
                  ir::joined(ir::joined(op.right_batch, op.right_rest(axis_ + 1)), op.right_sum));
    }
  }

  [[nodiscard]] std::optional<Value> product_by_rounding(DType dtype) const {
    const std::int64_t k = factors_.right.shape().back().offset();
    std::int64_t size = common_repetition(weights_.tables)[axis_];
    if (size == all_along) {
      const std::int64_t most =
          precision(dtype) == DType::i8 ? free_activation_block : most_activation_block;
      size = std::max(std::gcd(k, most), free_activation_block / 2);
    }
    size = std::min<std::int64_t>(std::gcd(size, most_activation_block),
                                  std::bit_ceil<std::uint64_t>(k));
    if (size < least_activation_block || size % codes_per_step(format_) != 0) return std::nullopt;
    return by_blocks_of_k(size, dtype);
  }

  [[nodiscard]] std::optional<Value> product() const {
    const std::int64_t k = factors_.right.shape().back().offset();
    const ir::Repetition blocks = common_repetition(weights_.tables);
    const std::int64_t size = blocks[axis_] == all_along ? k : blocks[axis_];
    if (size >= least_scale_block) return by_blocks_of_k(size, std::nullopt);
    const bool has_one_axis_of_n =
        std::get<ir::Contract>(factors_.op).right_rest(axis_ + 1).size() == 1;
    return has_one_axis_of_n ? by_blocks_of_n(blocks[axis_ - 1]) : std::nullopt;
  }

 private:
  /// A file that asks for 8 bits gets those even where they are stored as i16. So its results, and
  /// the error that was measured when it was made, are the same on every CPU that rounds.
  [[nodiscard]] DType precision(DType stored) const {
    return weights_.activation_bits == 8 ? DType::i8 : stored;
  }

  /// `rounded` is the dtype of the activations, unless they stay f32.
  [[nodiscard]] Value by_blocks_of_k(std::int64_t size, std::optional<DType> rounded) const {
    Factors factors = factors_.with_depth_multiple_of(size);
    const Expr blocks = floor_div(factors.right.shape().back(), size);
    const Value rows = factors.left;
    auto& op = std::get<ir::Contract>(factors.op);
    op.left_sum.push_back(factors.left.rank());
    op.right_sum.push_back(factors.right.rank());
    factors = Factors{op, in_blocks(factors.left, blocks), in_blocks(factors.right, blocks)}
                  .with_depth_multiple_of(codes_per_step(format_));
    if (rounded) {
      factors.left = ir::through_rounded_blocks(
          rows, {precision(*rounded), size, /*has_totals=*/true}, factors.left.shape(), rounded);
    }

    // Mostly the stored bytes are cut into blocks as they are, which spares unpacking them.
    const Expr block_bytes = bytes_of_codes(format_, factors.right.shape().back());
    const bool keeps_bytes = bytes_ && (blocks == 1 || size % codes_per_step(format_) == 0);
    ir::QuantizedOperand operand = {
        &format_, keeps_bytes ? in_blocks(filled_to(*bytes_, axis_, blocks * block_bytes), blocks)
                              : pack_codes(factors.right, format_)};
    for (const Value& table : weights_.tables) {
      operand.tables.push_back(
          in_fewest_bytes(in_blocks(slice(table, axis_, 0, blocks, size), blocks)));
    }
    return with_quantized_panels(factors, operand, target_);
  }

  /// The columns of one vector must share their scale.
  [[nodiscard]] std::optional<Value> by_blocks_of_n(std::int64_t block) const {
    const Factors factors = factors_.with_depth_multiple_of(codes_per_step(format_));
    const auto shared = static_cast<int>(std::gcd(block, layout_for(factors, target_).width));
    if (shared % target_.lanes(DType::f32) != 0) return std::nullopt;
    const Expr entries = ceil_div(factors.right.shape()[axis_ - 1], shared);
    ir::QuantizedOperand operand = {.format = &format_,
                                    .bytes = pack_codes(factors.right, format_),
                                    .columns_per_scale = shared};
    for (const Value& table : weights_.tables) {
      operand.tables.push_back(filled_to(slice(table, axis_ - 1, 0, entries, shared), axis_,
                                         factors.right.shape().back()));
    }
    return with_quantized_panels(factors, operand, target_);
  }

  const ir::WeightFormat& format_;
  const Target& target_;
  /// The codes stand in for the right operand.
  Factors factors_;
  int axis_ = 0;
  Dequantized weights_;
  /// If the codes are stored along K.
  std::optional<Value> bytes_;
};

/// Absent unless `factors` are a contraction, or a 1x1 convolution, which is one too.
std::optional<QuantizedContraction> as_contraction(const Factors& factors,
                                                   const Dequantized& weights,
                                                   const Target& target) {
  const auto* conv = std::get_if<ir::Conv>(&factors.op);
  if (conv == nullptr) return QuantizedContraction(factors, weights, target);
  const auto is_point = [](const ir::WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1;
  };
  if (conv->groups != 1 || !std::ranges::all_of(conv->window, is_point)) return std::nullopt;
  const auto as_matrix = [&](const Value& x) {
    return reshape(x, ir::rest_of(x.shape(), conv->window.size()));
  };
  const ir::Contract op = {.left_sum = {factors.left.rank() - 1}, .right_sum = {0}};
  return QuantizedContraction({op, factors.left, as_matrix(factors.right)}, weights.map(as_matrix),
                              target);
}

}  // namespace

std::optional<Value> product_by_quantized(const Factors& factors, const Dequantized& weights,
                                          const Target& target) {
  const auto contraction = as_contraction(factors, weights, target);
  return contraction ? contraction->product() : convolution_by_taps(factors, weights, target);
}

std::optional<Value> product_by_rounding(const Factors& factors, const Dequantized& weights,
                                         const Arithmetic& arithmetic) {
  // Eight bits are too coarse for a gradient.
  const bool is_allowed =
      weights.activation_bits == 8 || (arithmetic.fast && !arithmetic.is_training &&
                                       std::holds_alternative<ir::Contract>(factors.op));
  const std::optional<DType> dtype = activation_dtype(*weights.format, arithmetic.target);
  if (!is_allowed || arithmetic.precise || !dtype) return std::nullopt;
  if (std::ranges::any_of(weights.tables, has_extreme_entries)) return std::nullopt;
  const auto contraction = as_contraction(factors, weights, arithmetic.target);
  return contraction ? contraction->product_by_rounding(*dtype) : std::nullopt;
}

}  // namespace plait::optimize
