#include "optimize/layout/multiply_patches.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "rewrite/rules.hpp"
#include "target/integer_dots.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// More are enough for a block of integers.
constexpr std::int64_t most_patch_channels = 8;

bool embeds_patches(const Value& y) {
  const ir::Conv& op = *y.as<ir::Conv>();
  const auto is_tiled = [](const ir::WindowAxis& axis) {
    return axis.kernel.constant() && axis.kernel == axis.stride && axis.dilation == 1 &&
           axis.before == 0 && axis.after == 0;
  };
  return y.dtype() == DType::f32 && op.groups == 1 && std::ranges::all_of(op.window, is_tiled) &&
         y.operand(0).shape().back().constant() &&
         y.operand(0).shape().back().offset() <= most_patch_channels;
}

/// `x`, whose last axes are a patch, as [..., lines, `line` elements and zeros up to `padded`].
Value in_padded_lines(const Value& x, int leading, const ir::Expr& line, const ir::Expr& padded) {
  const ir::Expr patch = product(ir::rest_of(x.shape(), leading));
  const ir::Shape shape =
      ir::joined(ir::first_of(x.shape(), leading), {floor_div(patch, line), line});
  const ir::Shape none(leading + 1, 0);
  return pad_or_slice(reshape(x, shape), ir::joined(none, {0}), ir::joined(none, {padded - line}),
                      like(x, 0));
}

/// K runs in the order of the image's memory, so that whole vectors can be copied from there.
rewrite::Replacement as_product_of_patches(const Value& y, int lanes) {
  const ir::Conv& conv = *y.as<ir::Conv>();
  const int count = static_cast<int>(conv.window.size());
  Value image = y.operand(0);
  const bool is_channels_first = image.as<ir::Permute>() != nullptr;
  const ir::Expr channels = image.shape().back();
  const ir::Expr line = conv.window.back().kernel * (is_channels_first ? 1 : channels);
  const ir::Expr padded = ceil_div(line, lanes) * lanes;
  if (!prove_less_equal(4 * padded, 5 * line)) return std::nullopt;

  ir::Shape split = {y.shape().front()};
  ir::AxisList positions = {0};
  ir::AxisList taps;
  for (int axis = 0; axis < count; ++axis) {
    const ir::Expr& kernel = conv.window[axis].kernel;
    image = slice(image, axis + 1, 0, y.shape()[axis + 1] * kernel);
    split = ir::joined(split, {y.shape()[axis + 1], kernel});
    positions.push_back(2 * axis + 1);
    taps.push_back(2 * axis + 2);
  }
  const auto with_channels = [&](const ir::AxisList& axes, int channel_axis) {
    return is_channels_first ? ir::joined({channel_axis}, axes) : ir::joined(axes, {channel_axis});
  };
  const Value patches = permute(reshape(image, ir::joined(split, {channels})),
                                ir::joined(positions, with_channels(taps, 2 * count + 1)));
  const Value weights = permute(
      y.operand(1), ir::joined({count + 1}, with_channels(ir::axis_range(0, count), count)));
  return ir::make(ir::Contract{{}, {}, {count + 1, count + 2}, {1, 2}, conv.compute},
                  {in_padded_lines(patches, count + 1, line, padded),
                   in_padded_lines(weights, 1, line, padded)});
}

}  // namespace

ir::Function multiply_patches(const ir::Function& f, const Arithmetic& arithmetic,
                              rewrite::Control& control) {
  const bool rounds = arithmetic.fast && integer_dots(arithmetic.target).i16_speed > 1;
  const auto replace = [&](const rewrite::Match& match) {
    return rounds ? as_product_of_patches(match.root(), arithmetic.target.lanes(DType::f32))
                  : std::nullopt;
  };
  const rewrite::Pattern embedding = rewrite::op<ir::Conv>().where(embeds_patches);
  return apply_once(f, {{"multiply_patches", embedding, replace}}, control);
}

}  // namespace plait::optimize
