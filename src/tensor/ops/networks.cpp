// Rotary embeddings, sampling and resizing.

#include <plait/ops/networks.hpp>

#include "ops/formula.hpp"
#include "ops/images/resize.hpp"
#include "ops/layers/rotary.hpp"
#include "ops/math/distributions.hpp"
#include "ops/random.hpp"
#include "tensor/keys.hpp"
#include "tensor/ops/builders.hpp"

namespace plait {
namespace {

using namespace tensor;

/// How many features of `x` turn.
Expr rotated_count(const Site& site, ops::Context& context, const Input& x, int width,
                   const RotaryOptions& options) {
  const Expr rotated = options.rotated ? to_expr(*options.rotated) : x.extent(width);
  if (prove_different(mod(rotated, 2), 0) || prove_less(rotated, 0) ||
      prove_less(x.extent(width), rotated)) {
    site.mismatch("{} features of {} in {} cannot turn in pairs", to_string(rotated),
                  axis_text(x.tensor, width), x.text());
  }
  context.require(ops::Relation::equal, mod(rotated, 2), 0, "the features that are in no pair");
  return rotated;
}

/// `value`, which stands for `positions`, ready to broadcast to the `others` axes of `x`.
Value lined_up_positions(const Site& site, const Input& x, const AxisList& others,
                         const Input& positions, const Value& value) {
  const Names names = pick_names(x.names(), others);
  bool fits = value.rank() <= std::ssize(others) && without(positions.names(), names).empty();
  for (int back = 1; fits && positions.names().empty() && back <= value.rank(); ++back) {
    const Expr& extent = positions.extent(value.rank() - back);
    fits = !prove_different(extent, 1) ||
           !prove_different(extent, x.extent(others[others.size() - back]));
  }
  if (!fits) {
    site.mismatch("{} must broadcast to {}, less the axis that turns", positions.text(), x.text());
  }
  return line_up(site.agree(x, positions, value), positions.names(), names);
}

ops::ResizeOptions resize_options(const Site& site, const InterpolateOptions& options) {
  if (options.mode == Interpolation::nearest) {
    if (options.align_corners || options.antialias) {
      site.fail("align_corners and antialias are for the linear and cubic modes, not for nearest");
    }
    return {.coordinates = ops::Coordinates::asymmetric, .rounding = ops::Rounding::floor};
  }
  // PyTorch follows Pillow when it antialiases, and OpenCV when it does not.
  const double coefficient = options.antialias ? -0.5 : -0.75;
  const bool aligns = options.align_corners && !options.antialias;
  return {.coordinates = aligns ? ops::Coordinates::align_corners : ops::Coordinates::half_pixel,
          .filter = options.mode == Interpolation::cubic ? ops::Filter{coefficient} : ops::Filter{},
          .excludes_outside = options.antialias,
          .antialias = options.antialias};
}

}  // namespace

Tensor rotary(const Tensor& x, const Operand& positions, AxisRef width,
              const RotaryOptions& options) {
  const Site site = {"rotary", positions.where()};
  const Tensor places = positions.to_tensor();
  const Input features = {"the operand", x};
  const Input times = {"the positions", places};
  site.require_one_kind({features, times});
  site.require_float(features);
  require_number(site, times);
  const int axis = site.position(x, width);
  if (!(options.base > 0)) site.fail("the base must be positive, but is {}", options.base);
  std::vector<Tensor> operands = {x, places};
  if (options.frequencies) {
    const Input given = {"the frequencies", *options.frequencies};
    site.require_float(given);
    if (given.tensor.rank() != 1) site.fail("{} must have one axis", given.text());
    operands.push_back(given.tensor);
  }
  const auto build = [&](ops::Context& context, const Values& v) -> Values {
    const Expr pairs = floor_div(rotated_count(site, context, features, axis, options), 2);
    const Value frequencies =
        options.frequencies ? v[2]
                            : ops::rotary_frequencies(options.base, pairs, widened(x.dtype()));
    context.require(ops::Relation::equal, frequencies.shape()[0], pairs,
                    "the numbers of frequencies and of pairs");
    const Value lined =
        lined_up_positions(site, features, ir::other_axes(x.rank(), {axis}), times, v[1]);
    return {ops::rotary(v[0], axis, lined, with_shape(frequencies, {pairs}), options.interleaved)};
  };
  return make_in_context(site, operands, {x.axes()}, build).front();
}

Tensor categorical(const Tensor& key, const Tensor& logits, AxisRef axis, Where where) {
  const Site site = {"categorical", where};
  require_key(site.op, key, where);
  site.require_float({"the logits", logits});
  const int position = site.position(logits, axis);
  if (type_of(logits).shape[position] == 0) {
    site.mismatch("{} of {} is empty", axis_text(logits, position), shape_text(logits));
  }
  const auto build = [&](ops::Context& context, const Values& v) -> Values {
    return {ops::categorical_along(context, ops::key_words(v[0]), v[1], position)};
  };
  return make_in_context(site, {key, logits}, {names_left(logits, {position})}, build).front();
}

Tensor interpolate(const Tensor& x, const Axes& axes, const Sizes& extents,
                   const InterpolateOptions& options, Where where) {
  const Site site = {"interpolate", where};
  const Input image = {"the operand", x};
  site.require_assigned(image);
  if (options.mode != Interpolation::nearest) require_number(site, image);
  const AxisList positions = site.positions(x, axes);
  const std::vector<Size>& sizes = extents.values;
  if (sizes.size() != 1 && sizes.size() != positions.size()) {
    site.fail("{} axes need one extent or as many, not {}", positions.size(), sizes.size());
  }
  // With both, PyTorch takes the scale from the corners, but still counts from the image's edge.
  const auto stretch =
      options.align_corners && options.antialias ? ops::stretch_between_corners : ops::stretch_to;
  const auto build = [&](ops::Context& context, const Values& v) -> Values {
    std::vector<ops::Stretch> stretches;
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const Expr extent = to_expr(sizes[sizes.size() == 1 ? 0 : i]);
      if (prove_less(extent, 0) || (image.extent(positions[i]) == 0 && prove_less(0, extent))) {
        site.mismatch("{} of {} cannot get the extent {}", axis_text(x, positions[i]), image.text(),
                      to_string(extent));
      }
      stretches.push_back(stretch(v[0], positions[i], extent));
    }
    return {ops::resize(context, v[0], stretches, resize_options(site, options))};
  };
  return make_in_context(site, {x}, {x.axes()}, build).front();
}

}  // namespace plait
