#include "schedule/cpu/gemm/panel_reader.hpp"

#include <fmt/core.h>

#include <utility>

namespace plait::schedule::cpu {

using loop::Register;
using sym::Expr;

std::string to_string(const Coding& coding) {
  if (!coding.stored) return "";
  const std::string from = fmt::format("_from_{}x{}", to_string(*coding.stored), coding.group);
  if (coding.left)
    return fmt::format("{}_and_{}{}", from, to_string(*coding.left),
                       coding.has_overflow_flags ? "_flagged" : "");
  return coding.tables == 0 ? from : from + (coding.tables == 1 ? "_scaled" : "_centered");
}

PanelReader::PanelReader(loop::Builder& builder, const Coding& coding, DType dtype, int lanes,
                         int width, int columns, loop::Address elements,
                         const std::vector<loop::Address>& tables)
    : builder_(&builder),
      coding_(coding),
      dtype_(dtype),
      lanes_(coding.step_size(lanes)),
      step_size_(coding.step_size(width)),
      vectors_(columns / lanes),
      elements_(std::move(elements)),
      lane_(builder.lanes(lanes_)) {
  for (const loop::Address& table : tables) {
    std::vector<Register>& row = tables_.emplace_back();
    for (int i = 0; i < vectors_; ++i) {
      row.push_back(builder.load({table.buffer, table.offset + lane_ + Expr(i) * lanes}, lanes));
    }
  }
}

std::vector<Register> PanelReader::read(const Expr& step, int part) const {
  std::vector<Register> vectors;
  vectors.reserve(vectors_);
  for (int i = 0; i < vectors_; ++i) {
    const Expr offset = elements_.offset + step * step_size_ + Expr(i) * lanes_ + lane_;
    vectors.push_back(widen(builder_->load({elements_.buffer, offset}, lanes_), i, part));
  }
  return vectors;
}

Register PanelReader::widen(Register codes, int vector, int part) const {
  loop::Builder& builder = *builder_;
  if (coding_.left) return coding_.left == DType::i16 ? builder.cast(codes, DType::i16) : codes;
  if (coding_.group == 2) {
    codes = builder.cast(codes, DType::i32);
    codes = part == 0 ? builder.binary(BinaryOp::bit_and, codes, builder.literal(codes, 15))
                      : builder.binary(BinaryOp::shift_right, codes, builder.literal(codes, 4));
  }
  Register x = builder.cast(codes, dtype_);
  if (tables_.size() > 1) x = builder.binary(BinaryOp::sub, x, tables_[1][vector]);
  return tables_.empty() ? x : builder.binary(BinaryOp::mul, x, tables_[0][vector]);
}

}  // namespace plait::schedule::cpu
