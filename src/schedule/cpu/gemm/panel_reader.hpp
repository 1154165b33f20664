#pragma once

// How the numbers in a panel become the vectors that the microkernel multiplies by.

#include <vector>

#include "schedule/cpu/gemm/panel_format.hpp"

namespace plait::schedule::cpu {

/// Reads one panel during one segment of K.
class PanelReader {
 public:
  /// `elements` and `tables` are where the segment starts; the reader takes `columns` of `width`.
  /// Steps are `step_stride` elements apart.
  PanelReader(loop::Builder& builder, const PanelFormat& format, DType dtype, int lanes, int width,
              int columns, loop::Address elements, std::vector<loop::Address> tables,
              Expr step_stride);

  /// The vectors of `step`, as they are stored. If it has several words, all the first ones come
  /// first.
  [[nodiscard]] std::vector<loop::Register> load(const Expr& step) const;
  /// From those, the right operand of the step's `part`th multiply-add or dot product.
  [[nodiscard]] std::vector<loop::Register> decode(const std::vector<loop::Register>& stored,
                                                   const Expr& step, int part = 0) const;

 private:
  /// Where a code is, in each lane.
  struct Code {
    loop::Register words;
    int place;
  };
  [[nodiscard]] Code find_code(const std::vector<loop::Register>& stored, int vector,
                               int code) const;
  [[nodiscard]] loop::Register code_as_float(Code code) const;
  [[nodiscard]] loop::Register codes_for_dot(const std::vector<loop::Register>& stored, int vector,
                                             int part) const;
  [[nodiscard]] loop::Register with(BinaryOp op, loop::Register x, double y) const;
  [[nodiscard]] loop::Register table_entry(std::size_t table, int vector, const Expr& k) const;

  loop::Builder* builder_;
  PanelFormat format_;
  DType dtype_;
  /// Of a vector in memory.
  int lanes_;
  int width_;
  int vectors_;
  loop::Address elements_;
  std::vector<loop::Address> tables_;
  Expr step_stride_;
  Expr lane_;
  /// For each table that has a row for the segment, its vectors.
  std::vector<std::vector<loop::Register>> table_rows_;
};

}  // namespace plait::schedule::cpu
