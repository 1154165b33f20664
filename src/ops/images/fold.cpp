#include "ops/images/fold.hpp"

#include "ir/windows.hpp"
#include "ops/checks.hpp"
#include "ops/formula.hpp"
#include "ops/layers/window.hpp"

// Both ways take [batch, channels, kernel..., windows...].

namespace plait::ops {
namespace {

/// Each is a term of one sum. With more, a scatter is the smaller kernel.
constexpr std::int64_t most_summed_steps = 32;

/// A window's span, cut into steps of one stride each; with a stride of 1, its taps.
Expr steps_in(const WindowAxis& axis) {
  return axis.stride == 1 ? axis.kernel : ceil_div(span_of(axis), axis.stride);
}

/// Cuts the padded image into tiles of one stride. Each step of a window covers one tile, so the
/// image is a sum of shifted steps.
Value sum_of_steps(Value x, const Shape& image, const Window& window) {
  const int count = static_cast<int>(window.size());
  Shape split = extents_between(x, 0, 2);
  for (int i = 0; i < count; ++i) {
    const WindowAxis& axis = window[i];
    if (axis.stride != 1) x = interleave_zeros(x, 2 + i, axis.dilation);
    x = with_extent(x, 2 + i, steps_in(axis) * axis.stride);
    split = joined(split, {steps_in(axis), axis.stride});
  }
  // From [batch, channels, (step, phase)..., windows...] on, each axis loses its steps.
  Values terms = {reshape(x, joined(split, extents_between(x, 2 + count, x.rank())))};
  std::vector<Shape> shifts = {{}};
  for (int i = 0; i < count; ++i) {
    Values parts;
    std::vector<Shape> longer;
    for (std::size_t term = 0; term < terms.size(); ++term) {
      for (std::int64_t step = 0; step < steps_in(window[i]).offset(); ++step) {
        parts.push_back(at(terms[term], 2 + i, step));
        longer.push_back(
            joined(shifts[term], {(window[i].stride == 1 ? window[i].dilation : 1) * step}));
      }
    }
    terms = std::move(parts);
    shifts = std::move(longer);
  }

  std::optional<Value> sum;
  for (std::size_t term = 0; term < terms.size(); ++term) {
    Shape before(terms[term].rank(), 0);
    Shape after = before;
    for (int i = 0; i < count; ++i) {
      const WindowAxis& axis = window[i];
      const Expr tiles = ceil_div(mod(axis.before, axis.stride) + image[i], axis.stride);
      const int place = 2 + count + i;
      before[place] = shifts[term][i] - floor_div(axis.before, axis.stride);
      after[place] = tiles - before[place] - terms[term].shape()[place];
    }
    const Value shifted = pad_or_slice(terms[term], before, after, like(x, 0));
    sum = sum ? *sum + shifted : shifted;
  }

  AxisList order = {0, 1};
  Shape merged = extents_between(x, 0, 2);
  for (int i = 0; i < count; ++i) {
    order = joined(order, {2 + count + i, 2 + i});
    merged.push_back(sum.value().shape()[2 + count + i] * window[i].stride);
  }
  Value y = reshape(permute(sum.value(), order), merged);
  for (int i = 0; i < count; ++i) {
    y = slice(y, 2 + i, mod(window[i].before, window[i].stride), image[i]);
  }
  return y;
}

Value scatter_of_taps(const Value& x, const Shape& image, const Window& window) {
  // What falls on the padding goes to a spare position, after those of the image.
  const Expr area = product(image);
  const Value places = reshape(iota(area), joined(joined({1}, image), {1}));
  Value targets = patches(places, window, from_extent(area));
  for (int i = 1; i <= std::ssize(window); ++i) targets = move_axis(targets, 2 * i, i);
  const Shape leading = extents_between(x, 0, 2);
  const Value sums = scatter_add(zeros({x.dtype(), joined(leading, {area + 1})}), targets,
                                 reshape(x, joined(leading, targets.shape())), 2);
  return reshape(slice(sums, 2, 0, area), joined(leading, image));
}

}  // namespace

Value col_to_im(Context& context, const Value& x, const Shape& image, const Window& window) {
  require_rank(x, 3, 3);
  Shape kernel;
  Shape windows;
  Shape steps;
  for (std::size_t i = 0; i < window.size(); ++i) {
    kernel.push_back(window[i].kernel);
    windows.push_back(window[i].output_extent(image[i]));
    steps.push_back(steps_in(window[i]));
  }
  context.require(Relation::equal, x.shape()[2], product(windows), "the number of blocks");
  const Shape leading = {x.shape()[0], floor_div(x.shape()[1], product(kernel))};
  const Value terms = reshape(x.dtype() == DType::boolean ? cast(x, DType::i64) : widen(x),
                              joined(joined(leading, kernel), windows));
  const bool has_few_steps = static_extents(steps) && product(steps).offset() <= most_summed_steps;
  return cast(
      (has_few_steps ? sum_of_steps(terms, image, window) : scatter_of_taps(terms, image, window)),
      x.dtype());
}

}  // namespace plait::ops
