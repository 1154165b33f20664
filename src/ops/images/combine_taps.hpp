#pragma once

// What sampling, pools over regions and resizing all do: combine a few pixels for each point.

#include <optional>
#include <string_view>
#include <vector>

#include "ops/images/interpolation.hpp"

namespace plait::ops {

inline constexpr std::string_view sum_of_taps_kind = "sum_of_taps";
inline constexpr std::string_view max_of_taps_kind = "max_of_taps";

inline constexpr int tap_table_rank = 5;

/// The pixels of one axis that each point reads. Positions, as i64, and weights have one shape:
/// [batch, taps, regions, rows, columns]. All but the taps may be 1, and then broadcast.
struct TapTable {
  Value positions;
  Value weights;
  /// [regions], as i64: how many of the taps each has. All, by default.
  std::optional<Value> counts = std::nullopt;
};

/// With weights of 1.
TapTable unweighted(const Value& positions, DType dtype);

/// `image` is [batch, spatial..., channels], and each spatial axis has a table. For each point,
/// this weighs the pixel at each combination of their taps, and reduces those with `op`: add, or
/// max if no weight is negative. A pixel outside the image is 0. Gives [batch, regions, rows,
/// columns, channels], in the weights' dtype.
///
/// It is a composite, for which a CPU has a kernel.
Value combine_taps(BinaryOp op, const Value& image, const std::vector<TapTable>& tables);

/// Whether so many reads touch so little of an image of so many elements that a change of its
/// layout would cost more than reading its channels one by one.
bool is_sparse_reading(const Expr& reads, const Expr& elements);

/// The arguments of `combine_taps`.
struct CombinedTaps {
  BinaryOp op;
  Value image;
  std::vector<TapTable> tables;
};
/// Those of a composite of this `kind`; absent if it is another, or if vmap has added an axis.
std::optional<CombinedTaps> as_combined_taps(std::string_view kind, const Values& operands);
std::optional<CombinedTaps> as_combined_taps(const ir::Node& node);

}  // namespace plait::ops
