#include "schedule/cpu/gemm/panel_reader.hpp"

#include <bit>
#include <cstdlib>
#include <utility>

#include "ir/packed/quantized_panels.hpp"

namespace plait::schedule::cpu {

using loop::Register;

/// Multiplying a byte by it fills a word.
constexpr std::uint32_t in_each_byte = 0x01010101;

PanelReader::PanelReader(loop::Builder& builder, const PanelFormat& format, DType dtype, int lanes,
                         int width, int columns, loop::Address elements,
                         std::vector<loop::Address> tables, Expr step_stride)
    : builder_(&builder),
      format_(format),
      dtype_(dtype),
      lanes_(format.step_size(lanes) / format.words()),
      width_(width),
      vectors_(columns / lanes),
      elements_(std::move(elements)),
      tables_(std::move(tables)),
      step_stride_(std::move(step_stride)),
      lane_(builder.lanes(lanes_)) {
  if (format.weights == nullptr || format.is_scaled() || format.columns_per_scale > 1) return;
  for (const auto& [buffer, offset] : tables_) {
    std::vector<Register>& row = table_rows_.emplace_back();
    for (int i = 0; i < vectors_; ++i) {
      row.push_back(builder.cast(builder.load({buffer, offset + lane_ + i * lanes}, lanes), dtype));
    }
  }
}

std::vector<Register> PanelReader::load(const Expr& step) const {
  const Expr start = elements_.offset + step * step_stride_ + lane_;
  std::vector<Register> vectors;
  for (int word = 0; word < format_.words(); ++word) {
    for (int i = 0; i < vectors_; ++i) {
      const Expr offset = Expr(word) * width_ + Expr(i) * lanes_;
      vectors.push_back(builder_->load({elements_.buffer, start + offset}, lanes_));
    }
  }
  return vectors;
}

std::vector<Register> PanelReader::decode(const std::vector<Register>& stored, const Expr& step,
                                          int part) const {
  loop::Builder& builder = *builder_;
  std::vector<Register> decoded(stored.begin(), stored.begin() + vectors_);
  for (int i = 0; i < vectors_; ++i) {
    Register& x = decoded[i];
    if (format_.is_scaled()) {
      if (format_.parts() > 1) x = codes_for_dot(stored, i, part);
    } else if (format_.left) {
      if (format_.left == DType::i16) x = builder.cast(x, DType::i16);
    } else if (format_.weights == nullptr) {
      x = builder.cast(x, dtype_);
    } else {
      // The same operations as the decomposition's, so the weights are its to the bit.
      const auto entry = [&](int table) {
        return table_entry(table, i, step * format_.group + part);
      };
      const bool is_shifted = tables_.size() > 1;
      const bool has_offset = format_.weights->shift == ir::BlockShift::offset;
      x = code_as_float(find_code(stored, i, part));
      if (is_shifted && !has_offset) x = builder.binary(BinaryOp::sub, x, entry(1));
      x = builder.binary(BinaryOp::mul, x, entry(0));
      if (is_shifted && has_offset) x = builder.binary(BinaryOp::add, x, entry(1));
    }
  }
  return decoded;
}

/// A split code is put together with its three neighbours, as a word of four bytes.
PanelReader::Code PanelReader::find_code(const std::vector<Register>& stored, int vector,
                                         int code) const {
  constexpr int nibble_bits = 4;
  const ir::WeightFormat& format = *format_.weights;
  if (!format.is_split()) return {stored[vector], place_in_word(format, code)};
  const int quartet = code / ir::word_bytes;
  const Register nibbles = with(BinaryOp::shift_right, stored[quartet / 2 * vectors_ + vector],
                                quartet % 2 * nibble_bits);
  const int lift = nibble_bits - quartet * format.high_bits();
  const Register high = with(lift > 0 ? BinaryOp::shift_left : BinaryOp::shift_right,
                             stored[(format_.words() - 1) * vectors_ + vector], std::abs(lift));
  const std::uint32_t high_mask = (1U << format.bits) - (1U << nibble_bits);
  return {builder_->binary(BinaryOp::bit_or, with(BinaryOp::bit_and, nibbles, 0xf * in_each_byte),
                           with(BinaryOp::bit_and, high, high_mask * in_each_byte)),
          8 * (code % ir::word_bytes)};
}

/// The code stays where it is in the word, and becomes part of a float's fraction. The exponent is
/// such that the code's lowest bit counts 1, so the float is a power of two plus the code. That
/// takes no shift and no conversion, and the subtraction of the power also takes the bias.
Register PanelReader::code_as_float(Code code) const {
  constexpr int fraction_bits = 23;
  constexpr int half_word = 16;
  loop::Builder& builder = *builder_;
  const ir::WeightFormat& format = *format_.weights;
  auto [words, place] = code;
  if (place >= half_word) {
    words = with(BinaryOp::shift_right, words, half_word);
    place -= half_word;
  }
  const auto power = static_cast<float>(1 << (fraction_bits - place));
  const Register masked = with(BinaryOp::bit_and, words, ((1 << format.bits) - 1) << place);
  const Register bits = with(BinaryOp::bit_or, masked, std::bit_cast<std::uint32_t>(power));
  return with(BinaryOp::sub, builder.bitcast(bits, DType::f32),
              double{power} + bias_in_words(format, tables_.size() > 1));
}

/// Words of four neighbours along K as bytes, which takes one mask; or of two as i16.
Register PanelReader::codes_for_dot(const std::vector<Register>& stored, int vector,
                                    int part) const {
  const ir::WeightFormat& format = *format_.weights;
  const std::uint32_t code_mask = (1U << format.bits) - 1;
  const auto masked = [&](int code, std::uint32_t mask) {
    const auto [words, place] = find_code(stored, vector, code);
    return with(BinaryOp::bit_and, with(BinaryOp::shift_right, words, place), mask);
  };
  if (format_.left == DType::i8) {
    const int first = part * ir::word_bytes;
    return format.is_split() ? find_code(stored, vector, first).words
                             : masked(first, code_mask * in_each_byte);
  }
  return builder_->binary(BinaryOp::bit_or, masked(2 * part, code_mask),
                          with(BinaryOp::shift_left, masked(2 * part + 1, code_mask), 16));
}

Register PanelReader::with(BinaryOp op, Register x, double y) const {
  return builder_->binary(op, x, builder_->literal(x, y));
}

Register PanelReader::table_entry(std::size_t table, int vector, const Expr& k) const {
  if (!table_rows_.empty()) return table_rows_[table][vector];
  const auto& [buffer, start] = tables_[table];
  const int shared = format_.columns_per_scale;
  const Register entry =
      builder_->load({buffer, start + k * (width_ / shared) + vector * lanes_ / shared}, lanes_);
  return builder_->cast(entry, dtype_);
}

}  // namespace plait::schedule::cpu
