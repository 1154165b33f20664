#pragma once

#include <functional>

#include "schedule/cpu/gemm/panel_format.hpp"

namespace plait::schedule::cpu {

/// The scales of one block of K, for a tile whose left operand is rounded. They turn the block's
/// integer sums into its share of the f32 sums.
class BlockScales {
 public:
  /// Where the block's entries are: for each row, in the left operand's scales and any totals; for
  /// each vector of columns, in the panel's scales and any zero points or offsets.
  using Entries = std::vector<std::vector<loop::Address>>;
  BlockScales(loop::Builder& builder, const PanelFormat& format, int lanes, Entries rows,
              Entries columns);

  /// The panel holds `code + bias`, so a row's integer sums start at minus the sum of
  /// `bias * activation`.
  [[nodiscard]] loop::Register first_sum(int row) const;

  /// Adds `dots[row][vector]`, scaled, to the f32 at `place(row, vector)`.
  void add_scaled(const std::vector<std::vector<loop::Register>>& dots,
                  const std::function<loop::Address(int row, int vector)>& place) const;

 private:
  [[nodiscard]] std::vector<loop::Register> as_floats(
      const std::vector<loop::Address>& entries) const;

  loop::Builder& builder_;
  const PanelFormat& format_;
  int lanes_;
  Entries rows_;
  Entries columns_;
};

}  // namespace plait::schedule::cpu
