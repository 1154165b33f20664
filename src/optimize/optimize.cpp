#include "optimize/optimize.hpp"

#include "optimize/algorithms/choose_planes.hpp"
#include "optimize/algorithms/depthwise_weight_gradients.hpp"
#include "optimize/algorithms/reduce_in_stages.hpp"
#include "optimize/algorithms/resample_by_taps.hpp"
#include "optimize/algorithms/shorten_formulas.hpp"
#include "optimize/algorithms/split_pools.hpp"
#include "optimize/attention/merge_raised_attention.hpp"
#include "optimize/attention/refine_attention.hpp"
#include "optimize/attention/remark_on_attention.hpp"
#include "optimize/cpu/choose_winograd.hpp"
#include "optimize/cpu/order_weight_gradients.hpp"
#include "optimize/cpu/pixels_as_columns.hpp"
#include "optimize/cpu/skip_padding.hpp"
#include "optimize/cpu/split_long_sums.hpp"
#include "optimize/decompose.hpp"
#include "optimize/layout/choose_layouts.hpp"
#include "optimize/layout/multiply_patches.hpp"
#include "optimize/layout/transpose_before_broadcast.hpp"
#include "optimize/lower_to_primitives.hpp"
#include "optimize/quantized/decompose_quantized.hpp"
#include "optimize/quantized/gather_narrow.hpp"
#include "optimize/quantized/multiply_as_integers.hpp"
#include "optimize/quantized/shorten_rounding.hpp"
#include "optimize/simplify/fold_batch_norm.hpp"
#include "optimize/simplify/fold_constants.hpp"
#include "optimize/simplify/fold_padding.hpp"
#include "optimize/simplify/hoist_projections.hpp"
#include "optimize/simplify/merge_common_subexpressions.hpp"
#include "optimize/simplify/merge_siblings.hpp"
#include "optimize/simplify/move_invariants.hpp"
#include "optimize/simplify/simplify.hpp"
#include "optimize/simplify/simplify_control.hpp"
#include "rewrite/rebuild.hpp"
#include "transform/attention/raise_attention.hpp"
#include "transform/compute_only_sliced.hpp"
#include "transform/head/fuse_head_losses.hpp"
#include "transform/narrow/raise_dequantizations.hpp"

namespace plait::optimize {
namespace {

/// What each pass leaves for the others: simplifying exposes constants, and folding them exposes
/// ones, zeros and uniform conditions.
ir::Function tidy(ir::Function f, rewrite::Control& control) {
  f = simplify(f, control);
  // Also before folding, which would leave equal computations as large constants that differ.
  f = merge_common_subexpressions(f, control);
  f = fold_constants(f, control);
  f = simplify_control(f, control);
  f = merge_common_subexpressions(f, control);
  return simplify(f, control);
}

}  // namespace

ir::Function optimize(ir::Function f, const Target& target, rewrite::Control& control) {
  const DType codes = target.dot_product == DotProduct::signed_bytes ? DType::i8 : DType::u8;
  // A gradient may have its own copy of the logits, which the loss had better share.
  if (transform::has_large_loss(f)) f = merge_common_subexpressions(f, control);
  f = transform::fuse_head_losses(f, control);
  f = shorten_rounding(f, codes, control);
  f = shorten_formulas(f, control);
  if (!target.gpu) f = resample_by_taps(f, control);
  f = lower_to_primitives(transform::raise_dequantizations(f), target);
  f = merge_raised_attention(f, control);
  f = decompose(f);
  f = simplify_control(sink_constants(f), control);
  // Before small weights are folded to floats.
  f = decompose_quantized_activations(multiply_as_integers(f, control));
  // Early, while a permute of a 1x1 image is still a permute and not yet a reshape.
  f = choose_layouts(f, control);
  f = tidy(f, control);
  f = gather_narrow(f, control);
  f = fold_padding(f, control);
  f = fold_batch_norm(f, control);
  f = hoist_projections(f, control);
  f = transform::compute_only_sliced(f, control);
  return tidy(f, control);
}

ir::Function choose_algorithms(ir::Function f, const Arithmetic& arithmetic,
                               rewrite::Control& control) {
  const Target& target = arithmetic.target;
  f = refine_attention(transform::raise_attention(f, control), control);
  remark_on_attention(f);
  f = merge_siblings(f, control);
  if (target.gpu) return f;
  f = depthwise_weight_gradients(split_long_pools(f, control), control);
  f = separate_pools(choose_planes(f, target, control), control);
  f = multiply_patches(f, arithmetic, control);
  f = pixels_as_columns(f, arithmetic, control);
  f = split_long_sums(f, control);
  if (!arithmetic.precise) f = choose_winograd(f, arithmetic, control);
  f = transpose_before_broadcast(skip_padding(f, control), control);
  return reduce_in_stages(order_weight_gradients(f, control), control);
}

ir::Function tidy_regions(const ir::Function& f, rewrite::Control& control) {
  if (!rewrite::has_control_flow(f)) return f;
  return merge_common_subexpressions(simplify_control(f, control), control);
}

}  // namespace plait::optimize
