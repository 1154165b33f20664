#include "schedule/cpu/gemm/block_scales.hpp"

#include <utility>

#include "ir/packed/quantized_panels.hpp"

namespace plait::schedule::cpu {

using loop::Register;

BlockScales::BlockScales(loop::Builder& builder, const PanelFormat& format, int lanes, Entries rows,
                         Entries columns)
    : builder_(builder),
      format_(format),
      lanes_(lanes),
      rows_(std::move(rows)),
      columns_(std::move(columns)) {}

Register BlockScales::first_sum(int row) const {
  if (format_.weights == nullptr) return builder_.literal(traits(DType::i32).zero, lanes_);
  const Register total = builder_.load(rows_[row][1], lanes_);
  const int bias = bias_in_words(*format_.weights, format_.tables.size() > 1);
  return builder_.binary(BinaryOp::mul, total, builder_.literal(total, -bias));
}

/// The two scales apply one after the other, as their product may be subnormal.
void BlockScales::add_scaled(const std::vector<std::vector<Register>>& dots,
                             const std::function<loop::Address(int, int)>& place) const {
  const bool is_shifted = format_.tables.size() > 1;
  const bool has_offsets = is_shifted && format_.weights->shift == ir::BlockShift::offset;
  std::vector<std::vector<Register>> columns;
  columns.reserve(columns_.size());
  for (const auto& entries : columns_) columns.push_back(as_floats(entries));

  for (int row = 0; row < std::ssize(dots); ++row) {
    const std::vector<Register> left = as_floats(rows_[row]);
    for (int i = 0; i < std::ssize(columns); ++i) {
      const std::vector<Register>& right = columns[i];
      Register x = builder_.cast(dots[row][i], DType::f32);
      if (is_shifted && !has_offsets) {
        x = builder_.multiply_add(right[1], builder_.unary(UnaryOp::neg, left[1]), x);
      }
      x = builder_.binary(BinaryOp::mul, x, right[0]);
      if (has_offsets) x = builder_.multiply_add(right[1], left[1], x);
      const loop::Address sum = place(row, i);
      builder_.store(sum, builder_.multiply_add(x, left[0], builder_.load(sum, lanes_)));
    }
  }
}

std::vector<Register> BlockScales::as_floats(const std::vector<loop::Address>& entries) const {
  std::vector<Register> values;
  values.reserve(entries.size());
  for (const loop::Address& entry : entries) {
    values.push_back(builder_.cast(builder_.load(entry, lanes_), DType::f32));
  }
  return values;
}

}  // namespace plait::schedule::cpu
