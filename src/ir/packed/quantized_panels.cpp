#include "ir/packed/quantized_panels.hpp"

#include <fmt/format.h>

#include "ir/build.hpp"
#include "ir/composite.hpp"
#include "ir/decomposable/dequantize.hpp"

namespace plait::ir {
namespace {

std::string panels_kind(const WeightFormat& format) {
  return fmt::format("from_{}_panels", format.name);
}

/// Adding it makes a signed code unsigned.
int sign_bias(const WeightFormat& format) { return format.is_signed ? 1 << (format.bits - 1) : 0; }

Value code_at(const Value& words, const Value& place, const WeightFormat& format) {
  return binary(BinaryOp::bit_and, binary(BinaryOp::shift_right, words, place),
                like(words, (1 << format.bits) - 1));
}

/// The format whose words hold their bytes in order.
const WeightFormat& whole_bytes() { return *find_weight_format("u8"); }

Value words_of(const Value& bytes, int axis, const WeightFormat& format) {
  if (format.is_split()) return words_of(bytes, axis, whole_bytes());
  const Expr count = floor_div(bytes.shape()[axis], word_bytes);
  const Value unsigned_bytes = bitcast(bytes, DType::u8);
  std::optional<Value> words;
  std::uint32_t sign_bits = 0;
  int code = 0;
  for (int i = 0; i < word_bytes; ++i) {
    const Value byte = cast(slice(unsigned_bytes, axis, i, count, word_bytes), DType::u32);
    for (int bit = 0; bit < 8; bit += format.bits, ++code) {
      const int place = place_in_word(format, code);
      const Value moved =
          binary(BinaryOp::shift_left, code_at(byte, like(byte, bit), format), like(byte, place));
      words = words ? binary(BinaryOp::bit_or, *words, moved) : moved;
      sign_bits |= static_cast<std::uint32_t>(sign_bias(format)) << place;
    }
  }
  const Value& all = words.value();
  return sign_bits == 0 ? all : binary(BinaryOp::bit_xor, all, like(all, sign_bits));
}

Value codes_in_words(const Value& words, int axis, const WeightFormat& format) {
  if (format.is_split()) {
    const Value bytes = cast(codes_in_words(words, axis, whole_bytes()), DType::u8);
    const Expr groups = floor_div(bytes.shape()[axis], format.bytes_per_group());
    const int last = bytes.rank() - 1;
    return move_axis(
        unpack_codes(move_axis(bytes, axis, last), format, groups * format.codes_per_group()), last,
        axis);
  }
  std::vector<std::uint32_t> places(codes_per_step(format));
  for (int code = 0; code < std::ssize(places); ++code) places[code] = place_in_word(format, code);
  std::vector<std::int64_t> extents(words.rank() - axis, 1);
  extents.front() = std::ssize(places);
  const Value codes =
      code_at(unsqueeze(words, {axis + 1}), constant(Array::from(places, extents)), format);
  Shape shape = words.shape();
  shape[axis] = shape[axis] * std::ssize(places);
  return reshape(cast(codes, DType::i32) - scalar(DType::i32, sign_bias(format)), shape);
}

}  // namespace

int bias_in_words(const WeightFormat& format, bool has_shifts) {
  const bool has_zero_points = has_shifts && format.shift == BlockShift::zero_point;
  return sign_bias(format) + (has_zero_points ? 0 : format.implied_zero_point);
}

Value through_quantized_panels(const QuantizedOperand& weights, const PanelLayout& layout) {
  const WeightFormat& format = *weights.format;
  const int axis = layout.depth.back();
  const Value words = words_of(weights.bytes, axis, format);
  PanelLayout table_layout = layout;
  table_layout.width /= weights.columns_per_scale;

  const PanelCutter cutter(words.shape(), layout);
  std::vector<Value> packed = {cutter.pack(words)};
  for (const Value& table : weights.tables) {
    packed.push_back(PanelCutter(table.shape(), table_layout).pack(table));
  }
  return unpacked_by(panels_kind(format), packed, [&](const std::vector<Value>& copies) {
    const Value codes = codes_in_words(cutter.unpack(copies[0]), axis, format);
    const int column_axis = other_axes(codes.rank(), joined(layout.batch, layout.depth)).back();
    const auto table = [&](std::size_t i) {
      const Value entries =
          PanelCutter(weights.tables[i].shape(), table_layout).unpack(copies[i + 1]);
      return repeat_blocks(cast(entries, DType::f32), column_axis, weights.columns_per_scale,
                           codes.shape());
    };
    return scaled_codes(format, codes, table(0),
                        weights.tables.size() > 1 ? std::optional(table(1)) : std::nullopt);
  });
}

const WeightFormat* format_in_panels(const Value& x) {
  const auto* op = x.as<Composite>();
  if (op == nullptr || !op->kind.ends_with("_panels")) return nullptr;
  for (const WeightFormat& format : weight_formats()) {
    if (op->kind == panels_kind(format)) return &format;
  }
  return nullptr;
}

}  // namespace plait::ir
