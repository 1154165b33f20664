#pragma once

// Block-scaled integers: the form in which floats meet a CPU's integer dot products. K is cut into
// blocks, and each block of a row of the left operand, or of a column of the right, has a scale:
//
//     x[i] = codes[i] * scales[i / size]
//
// A block's sum of products is exact in i32. It is then scaled, and the blocks are added in f32.
// A NaN or an infinity makes its block's scale NaN.

#include "ir/packed/panels.hpp"

namespace plait::ir {

/// The most terms of a block. Rounding adds at most 8 to the Euclidean norm of so many codes.
inline constexpr std::int64_t largest_block = 256;
/// A block has a multiple of this many.
inline constexpr std::int64_t block_unit = 8;

/// The most that the norm of a block of i16 may be before it is rounded. By Cauchy-Schwarz, a
/// block's sum is then below (32,700 + 8) * (65,500 + 8), which fits an i32. The left one is low
/// enough for any code to fit an i16 as well, so that activations need no search for their largest.
inline constexpr double left_norm = 32700;
inline constexpr double right_norm = 65500;
/// Of an i8. -128 is left out, so that the range is symmetric.
inline constexpr double largest_byte = 127;

/// From here on floats are 1 apart, so adding it rounds, and leaves the integer in the low bits.
inline constexpr float rounding_offset = 1.5F * (1 << 23);

/// How a left operand is rounded, along its last axis.
struct Rounding {
  /// i16, scaled by each block's norm, or i8, scaled by its largest magnitude.
  DType dtype = DType::i16;
  std::int64_t block_size = 0;
  /// Whether each block also has the sum of its codes, which the weights' zero points multiply.
  bool has_totals = false;

  /// That of a node that `round_blocks` has made; otherwise absent.
  static std::optional<Rounding> of(const Node& node);
  bool operator==(const Rounding&) const = default;
};

inline constexpr const char* rounding_kind = "round_blocks";

/// The codes, which have the shape of `x`; the f32 scales; and perhaps the i32 totals. These are
/// the results of one composite, which the kernel that computes `x` may take as its epilogue.
std::vector<Value> round_blocks(const Value& x, const Rounding& rounding);

/// `x` as a left operand of `shape`, by way of those.
/// The kernel reads the codes as `stored`, if that is given.
Value through_rounded_blocks(const Value& x, const Rounding& rounding, const Shape& shape,
                             std::optional<DType> stored = std::nullopt);
bool is_from_rounded_blocks(const Value& x);
std::int64_t block_size_of(const Value& left);

/// `x`, as a right operand in i16. Its panels hold words of two neighbours along the last axis of
/// the depth, which `block_size` divides, and a table has a row of scales for each block.
Value through_rounded_panels(const Value& x, const PanelLayout& layout, std::int64_t block_size);
bool is_from_rounded_panels(const Value& x);

/// A kernel that rounds matrices, [batch, taps, K, columns], in blocks that run down their columns.
/// It takes a tile at a time, and fills a short last block with zeros. Its results are
///
///     for a right operand   words [batch, panels, taps, blocks, size / 2, width]
///                           and scales [batch, panels, taps, blocks, width]
///     for a left one        codes [batch, taps, blocks, columns, size]
///                           and scales [batch, taps, blocks, columns]
struct TileRounding {
  std::int64_t block_size = 0;
  /// Absent for a left operand.
  std::optional<int> panel_width = std::nullopt;

  /// Absent unless `node` is such a kernel's.
  static std::optional<TileRounding> of(const Node& node);
};

/// `through_rounded_panels` by that kernel, for an operand that is new in each call. `block_size`
/// need not divide its depth. `shape` is for its elements with the zeros that fill the last block.
Value through_rounded_tiles(const Value& x, const PanelLayout& layout, std::int64_t block_size,
                            const Shape& shape);

/// `x`, which is [outer..., rows, K], as a left operand in i16 of [outer..., blocks, rows, size].
/// It suits an `x` whose rows are neighbours in memory, as in the gradient of a layer's weights.
Value through_rounded_columns(const Value& x, std::int64_t block_size);

/// Whether `node` rounds blocks in any of these ways. Its kind and its types then say all about it.
bool is_rounding(const Node& node);

}  // namespace plait::ir
