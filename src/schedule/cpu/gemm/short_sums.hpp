#pragma once

// The part of the microkernel for panels with limits; see ir/packed/activation_limits.hpp.

#include <functional>

#include "schedule/cpu/gemm/panel_reader.hpp"

namespace plait::schedule::cpu {

/// A tile during one segment of K. Its sums stay in memory, and the registers hold the weights.
struct ShortSumTile {
  int height;
  int lanes;
  /// The u8 of a row, from the start of the segment.
  std::function<loop::Buffer(const Expr& row)> left;
  /// For each panel: its reader, and its two tables of limits.
  const std::vector<PanelReader>& readers;
  const std::vector<std::vector<loop::Address>>& limits;
  std::function<loop::Address(const Expr& row, int panel, int vector)> sum;
};

/// Adds the products of one group of steps, in the cheapest way that its activations allow.
void add_short_sums(loop::Builder& builder, const ShortSumTile& tile, const Expr& group);

}  // namespace plait::schedule::cpu
