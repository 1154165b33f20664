// Resize and Upsample.

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/images/resize.hpp"

namespace plait::onnx {
namespace {

using ops::Stretch;

ops::Coordinates coordinates_of(Call& call) {
  using enum ops::Coordinates;
  const auto stated = call.option<ops::Coordinates>("coordinate_transformation_mode",
                                                    {{"half_pixel", half_pixel},
                                                     {"half_pixel_symmetric", half_pixel_symmetric},
                                                     {"pytorch_half_pixel", half_pixel_or_first},
                                                     {"align_corners", align_corners},
                                                     {"asymmetric", asymmetric},
                                                     {"tf_half_pixel_for_nn", pixel_center},
                                                     {"tf_crop_and_resize", crop}});
  return call.opset() < 11 ? asymmetric : stated;
}

ops::Rounding rounding_of(Call& call) {
  using enum ops::Rounding;
  const auto stated = call.option<ops::Rounding>("nearest_mode", {{"round_prefer_floor", half_down},
                                                                  {"round_prefer_ceil", half_up},
                                                                  {"floor", floor},
                                                                  {"ceil", ceil}});
  // To ONNX Runtime, an empty `nearest_mode` is the rule of the opsets that have none.
  const bool is_empty = call.has("nearest_mode") && call.text("nearest_mode").empty();
  return call.opset() < 11 || is_empty ? by_direction : stated;
}

std::optional<ops::Filter> filter_of(Call& call) {
  const ops::Filter cubic = {call.real("cubic_coeff_a", -0.75)};
  return call.option<std::optional<ops::Filter>>(
      "mode", {{"nearest", std::nullopt}, {"linear", ops::Filter{}}, {"cubic", cubic}});
}

AxisList resized_axes(Call& call) {
  const int rank = call.input(0).rank();
  return call.has("axes") ? settle_axes(call.integers("axes"), rank) : ir::axis_range(0, rank);
}

/// `stretches` are in the order of the attribute `axes`, as is the region of interest.
void add_crops(Call& call, std::vector<Stretch>& stretches) {
  const Values bounds = call.items(widen(call.float_input(1)), "roi");
  require_length(bounds.size(), 2 * stretches.size(), "roi");
  for (std::size_t i = 0; i < stretches.size(); ++i) {
    stretches[i].crop = {bounds[i], bounds[stretches.size() + i]};
  }
}

/// Scales are f32, and so are the sizes that follow from them, as in ONNX Runtime.
std::vector<Stretch> from_scales(Call& call, const AxisList& axes, const Value& list) {
  const Values scales = call.items(cast(list, DType::f32), "scales");
  require_length(scales.size(), axes.size(), "scales");
  std::vector<Stretch> stretches;
  stretches.reserve(axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    stretches.push_back(ops::stretch_by(call, call.input(0), axes[i], scales[i]));
  }
  return stretches;
}

std::vector<Stretch> from_sizes(Call& call, const AxisList& axes, const Value& list) {
  using enum ops::AspectFit;
  const Shape sizes = call.extents(list, "sizes");
  require_length(sizes.size(), axes.size(), "sizes");
  const auto fit = call.option<std::optional<ops::AspectFit>>(
      "keep_aspect_ratio_policy",
      {{"stretch", std::nullopt}, {"not_larger", not_larger}, {"not_smaller", not_smaller}});
  std::vector<Stretch> stretches;
  stretches.reserve(axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    stretches.push_back(ops::stretch_to(call.input(0), axes[i], sizes[i]));
  }
  if (fit) ops::keep_aspect_ratio(call, *fit, stretches);
  return stretches;
}

std::vector<Stretch> stretches_of(Call& call) {
  const AxisList axes = resized_axes(call);
  if (call.opset() < 9) return from_scales(call, axes, list_constant(call.reals("scales")));
  if (call.opset() < 11) return from_scales(call, axes, call.input(1));

  call.optional_input(1);                   // The region concerns tf_crop_and_resize.
  call.ignore("keep_aspect_ratio_policy");  // It concerns sizes alone.
  const auto is_given = [&](std::size_t position) {
    const std::optional<Value> list = call.optional_input(position);
    return list && list->type().elements() != 0;
  };
  if (is_given(2) == is_given(3)) fail("it takes either scales or sizes");
  return is_given(2) ? from_scales(call, axes, call.input(2))
                     : from_sizes(call, axes, call.input(3));
}

Value resize(Call& call) {
  const ops::ResizeOptions options = {.coordinates = coordinates_of(call),
                                      .filter = filter_of(call),
                                      .rounding = rounding_of(call),
                                      .excludes_outside = call.flag("exclude_outside"),
                                      .antialias = call.flag("antialias"),
                                      .fill = call.real("extrapolation_value", 0)};
  std::vector<Stretch> stretches = stretches_of(call);
  if (options.coordinates == ops::Coordinates::crop) add_crops(call, stretches);
  return ops::resize(call, call.input(0), stretches, options);
}

}  // namespace

OpRows resizing_ops() { return {{"Resize", resize}, {"Upsample", resize}}; }

}  // namespace plait::onnx
