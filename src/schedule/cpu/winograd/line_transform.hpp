#pragma once

// A tile is transformed one axis at a time: a small matrix multiplies each of its lines. That is a
// helper which all layers share, with vectors along the channels.

#include <optional>

#include "ir/packed/winograd_tiling.hpp"
#include "schedule/emit/kernel_writer.hpp"

namespace plait::schedule::cpu {

/// Lines of pixels, whose channels are neighbours in memory.
struct PixelLines {
  loop::Address start;
  /// From one line to the next, and from one pixel of a line to the next.
  Expr line_stride;
  Expr pixel_stride;
};

/// The room for one line's magnitudes. What a shorter line leaves of it repeats its last.
inline constexpr int magnitudes_in_a_line = 8;

/// The lanes for so many `channels`. They fill at least one vector, so the last vector can overlap
/// the one before it, and none is partial.
int lanes_within(const Target& target, const Expr& channels);

/// Writes `matrix` times each of `count` lines of `from` to `to`. If given, `magnitudes` gets the
/// bits of each input pixel's largest absolute value, as i32: those are in the same order as the
/// values, with NaN last.
void transform_lines(KernelWriter& writer, const ir::Matrix& matrix, int count,
                     const Expr& channels, const PixelLines& from, const PixelLines& to,
                     const std::optional<loop::Address>& magnitudes = std::nullopt);

}  // namespace plait::schedule::cpu
