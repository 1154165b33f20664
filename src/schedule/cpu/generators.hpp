#pragma once

#include "schedule/emit/kernel_writer.hpp"
#include "schedule/fusion/chains.hpp"
#include "schedule/product.hpp"

namespace plait::schedule::cpu {

std::vector<KernelLaunch> generate(const Plan& plan, const Chain& chain, Library& library);

// Each generator writes the body of a kernel, and gives the number of its tasks.

/// Elementwise work, views, pads, concats and gathers.
Expr emit_map(KernelWriter& writer);

/// Reductions over rows with the work around them; or a map that is rounded a row at a time.
Expr emit_rows(KernelWriter& writer);

/// A matrix product or a dense convolution, in register tiles and cache blocks.
Expr emit_product(KernelWriter& writer, const Product& product);

/// Attention, in memory that grows with the keys but not with their product with the queries.
Expr emit_attention(KernelWriter& writer);
/// Its second launch. For a few queries the first has split the keys, and this merges the parts.
Expr emit_attention_merge(KernelWriter& writer);

/// A pool or a depthwise convolution, vectorized over channels.
Expr emit_window(KernelWriter& writer);
/// A pool or a convolution of few channels to a group, vectorized along the width.
Expr emit_planes(KernelWriter& writer);
/// Pixels at computed positions, combined with vectors along the channels.
Expr emit_taps(KernelWriter& writer);

/// A convolution by Winograd's method: both transforms and the products, a band of tiles at a time.
Expr emit_winograd(KernelWriter& writer);
/// A transform of all tiles, for the gradient of its weights; or of those weights.
Expr emit_winograd_input(KernelWriter& writer);

/// An operand of a product that is rounded down its columns, or into panels.
Expr emit_tile_rounding(KernelWriter& writer);

/// These go along their axis in order, and are parallel over the others.
Expr emit_scatter(KernelWriter& writer);
Expr emit_cumulate(KernelWriter& writer);

/// The loop that a chain's kernels share. A product, a window or this map can be one of them.
using GenerateStage = std::function<KernelLaunch(const Kernel&, const Band&)>;
Expr emit_chain(KernelWriter& writer, const Chain& chain, const GenerateStage& generate);
Expr emit_map_of_band(KernelWriter& writer);

}  // namespace plait::schedule::cpu
