#pragma once

// The operands of a product by quantized weights, as its kernel reads them. These are packed
// copies, like those of panels.hpp.
//
// A panel holds 32-bit words. Each has codes of one column that are neighbours along K, as unsigned
// numbers. They are spread over the word's bytes so that one mask leaves four consecutive codes, a
// byte each, which is what a dot product instruction takes. With 4 bits:
//
//     bits   31..28  27..24  23..20  19..16  15..12  11..8  7..4  3..0
//     code     7       3       6       2       5       1      4     0
//
// The kernel takes one word in each *step*. Split codes are stored in such words already, and a
// step is the five or three words of a group.

#include "ir/decomposable/weight_format.hpp"
#include "ir/packed/panels.hpp"

namespace plait::ir {

inline constexpr int word_bytes = 4;

inline int codes_per_step(const WeightFormat& format) {
  return format.is_split() ? format.codes_per_group() : word_bytes * format.codes_per_byte();
}

/// The lowest bit of a word's `code`th code, unless the codes are split.
inline int place_in_word(const WeightFormat& format, int code) {
  return 8 * (code % word_bytes) + format.bits * (code / word_bytes);
}

/// What to take from a word's code before the tables apply. It makes a signed code signed again,
/// and stands in for zero points that have no table.
int bias_in_words(const WeightFormat& format, bool has_shifts);

/// A product's right operand.
struct QuantizedOperand {
  const WeightFormat* format = nullptr;
  /// Of the operand's shape, but packed into whole steps along the last axis of K.
  Value bytes;
  /// The scales, then any zero points or offsets. They have the operand's shape, but for one axis.
  std::vector<Value> tables;
  /// If 1, that is the last axis of K, and its extent is 1. Otherwise it is the only axis of N,
  /// with an entry for so many columns, which divide a panel.
  int columns_per_scale = 1;
};

/// The weights, as f32.
Value through_quantized_panels(const QuantizedOperand& weights, const PanelLayout& layout);

/// The format of the words, if that function gave `x`; otherwise null.
const WeightFormat* format_in_panels(const Value& x);

}  // namespace plait::ir
