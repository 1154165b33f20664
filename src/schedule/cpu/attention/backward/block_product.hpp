#pragma once

#include "schedule/cpu/attention/panels.hpp"

namespace plait::schedule::cpu {

/// A product of two small matrices in scratch memory.
struct BlockProduct {
  TileRows left;
  /// It has a row for each of `steps`.
  StridedRows right;
  StridedRows result;
  /// Of the result, which has room for whole tiles of `height` rows, and for whole vectors.
  Expr rows;
  Expr columns;
  Expr steps;
  int height;
  /// Whether the product is added to what the result holds.
  bool adds;
  /// If the operands are words of two i16: what the sums of each row are multiplied by.
  std::optional<loop::Buffer> row_scales = std::nullopt;
};

/// Calls a helper, which all products with the same constant sizes share.
void multiply_block(KernelWriter& writer, int lanes, const BlockProduct& product);

}  // namespace plait::schedule::cpu
