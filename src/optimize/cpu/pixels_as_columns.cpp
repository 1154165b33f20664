#include "optimize/cpu/pixels_as_columns.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ir/build.hpp"
#include "ir/packed/panels.hpp"
#include "ir/windows.hpp"
#include "optimize/quantized/dequantized.hpp"
#include "rewrite/rules.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// With fewer, the lanes that the last vector leaves idle cost more than transposing does.
constexpr std::int64_t least_pixel_vectors = 16;
/// With more features, `fast` gains more from weights that are rounded ahead, on the right.
constexpr std::int64_t most_features_under_fast = 64;

/// With so many more channels than features, the layout of the result hardly matters.
constexpr std::int64_t channels_for_a_minor_result = 8;

/// The nodes of `f` whose results go back to their channels first, after elementwise ops alone.
std::unordered_set<const ir::Node*> leaving_by_planes(const ir::Function& f) {
  std::unordered_set<const ir::Node*> leaving;
  for (const ir::NodePtr& node : f.nodes() | std::views::reverse) {
    const auto* permute = node->as<ir::Permute>();
    const int last = permute != nullptr ? node->types().front().rank() - 1 : 0;
    const bool leaves = last > 1 ? permute->order == ir::to_channels_first(last + 1)
                                 : is_elementwise(node->op()) && leaving.contains(node.get());
    if (!leaves) continue;
    for (const Value& operand : node->operands()) leaving.insert(operand.node.get());
  }
  return leaving;
}

/// The image with its channels first, if that is how `y`, a 1x1 convolution, gets it.
std::optional<Value> image_by_planes(const Value& y) {
  const auto is_pointwise = [](const ir::WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
  };
  // An f16 image is widened first.
  const Value& x = y.operand(0);
  const Value& moved = x.as<ir::Cast>() != nullptr ? x.operand(0) : x;
  const auto* permute = moved.as<ir::Permute>();
  if (permute == nullptr || !std::ranges::all_of(y.as<ir::Conv>()->window, is_pointwise) ||
      permute->order != ir::to_channels_last(x.rank())) {
    return std::nullopt;
  }
  return cast(moved.operand(0), x.dtype());
}

rewrite::Replacement with_pixels_as_columns(const Value& y, const Arithmetic& arithmetic) {
  const std::optional<Value> image = image_by_planes(y);
  if (!image || !is_float(y.dtype()) || !is_product(*y.node)) return std::nullopt;
  const ir::Conv& op = *y.as<ir::Conv>();
  const Value& weights = y.operand(1);
  const ir::Shape extents = ir::spatial_extents(y.shape());
  const ir::Expr pixels = product(extents);
  const ir::Expr features = floor_div(y.shape().back(), op.groups);
  const std::optional<Dequantized> narrow = as_dequantized(weights);
  if ((pixels.constant() &&
       pixels.offset() < least_pixel_vectors * arithmetic.target.lanes(y.dtype())) ||
      (narrow && narrow->format != nullptr) ||
      (arithmetic.fast && likely(features) > most_features_under_fast)) {
    return std::nullopt;
  }

  const ir::Expr& batch = y.shape().front();
  const ir::Expr& channels = weights.shape().end()[-2];
  const Value matrices = permute(reshape(weights, {channels, op.groups, features}), {1, 2, 0});
  const Value left = broadcast_to(matrices, {batch, op.groups, features, channels});
  const Value sums = ir::make(ir::Contract{{0, 1}, {0, 1}, {3}, {2}, op.compute},
                              {left, reshape(*image, {batch, op.groups, channels, pixels})});
  return move_axis(reshape(sums, ir::joined({batch, y.shape().back()}, extents)), 1, y.rank() - 1);
}

}  // namespace

ir::Function pixels_as_columns(const ir::Function& f, const Arithmetic& arithmetic,
                               rewrite::Control& control) {
  const std::unordered_set<const ir::Node*> leaving = leaving_by_planes(f);
  const auto replace = [&](const rewrite::Match& match) -> rewrite::Replacement {
    const Value& y = match.root();
    const bool is_minor = prove_less_equal(y.shape().back() * channels_for_a_minor_result,
                                           y.operand(0).shape().back());
    return is_minor || leaving.contains(y.node.get()) ? with_pixels_as_columns(y, arithmetic)
                                                      : std::nullopt;
  };
  return apply_once(f, {{"pixels_as_columns", rewrite::op<ir::Conv>(), replace}}, control);
}

}  // namespace plait::optimize
