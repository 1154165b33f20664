// Ops that read an image at points that are given as data.

#include "ops/images/sampling.hpp"

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/layers/window.hpp"
#include "formats/onnx/ops/table.hpp"
#include "ops/images/roi_pooling.hpp"

namespace plait::onnx {
namespace {

/// The modes were renamed in opset 20 of the default domain.
template <bool is_default_domain>
Value grid_sample(Call& call) {
  using enum ops::Sampling;
  using enum ops::Outside;
  const bool is_renamed = is_default_domain && call.opset() >= 20;
  const ops::GridOptions options = {
      .sampling = call.option<ops::Sampling>("mode", {{is_renamed ? "linear" : "bilinear", linear},
                                                      {"nearest", nearest},
                                                      {is_renamed ? "cubic" : "bicubic", cubic}}),
      .outside = call.option<ops::Outside>(
          "padding_mode", {{"zeros", zeros}, {"border", border}, {"reflection", reflection}}),
      .aligns_corners = call.flag("align_corners")};
  const Value& x = call.input(0);
  return ops::grid_sample(call, x, call.float_input(1), options);
}

Value affine_grid(Call& call) {
  const Value& theta = call.float_input(0);
  const Shape size = call.extents(call.input(1), "size");
  if (size.size() < 3) fail("size must have a batch, channels and spatial extents");
  return ops::affine_grid(call, theta, ir::rest_of(size, 2), call.flag("align_corners"));
}

Value deform_conv(Call& call) {
  const Value& x = call.float_input(0);
  const Value& weights = call.float_input(1);
  const ir::Conv op = conv_of(call, channels_last(x), weights);
  ops::Deformation deformation = {.offsets = call.float_input(2),
                                  .groups = positive_attribute(call, "offset_group", 1)};
  if (call.optional_input(4)) deformation.mask = call.float_input(4);
  return ops::deformable_conv(call, x, weights, call.optional_input(3), op, deformation);
}

/// The table of the regions of interest, which has `columns` columns and ends with x1, y1, x2 and
/// y2.
const Value& roi_table(Call& call, int columns) {
  const Value& regions = call.float_input(1);
  require_rank(regions, 2, 2);
  call.require(Relation::equal, regions.shape()[1], columns, "the numbers of each region");
  return regions;
}

Value roi_align(Call& call) {
  const Value& x = call.float_input(0);
  const ops::RoiGrid grid = {.boxes = roi_table(call, 4),
                             .images = call.input(2),
                             .scale = call.real("spatial_scale", 1),
                             .rows = positive_attribute(call, "output_height", 1),
                             .columns = positive_attribute(call, "output_width", 1)};
  require_shape(call, grid.images, {grid.boxes.shape()[0]}, "batch_indices");
  const bool half_pixel =
      call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  return ops::roi_align(call, x, grid,
                        {.samples = call.integer("sampling_ratio", 0),
                         .half_pixel = half_pixel,
                         .takes_maximum = call.choice("mode", {"avg", "max"}) == "max"});
}

Value max_roi_pool(Call& call) {
  const Value& x = call.float_input(0);
  const Value& table = roi_table(call, 5);
  const Integers bins = call.integers("pooled_shape");
  require_length(bins.size(), 2, "pooled_shape");
  return ops::roi_max_pool(call, x,
                           {.boxes = slice(table, 1, 1, 4),
                            .images = at(table, 1, 0),
                            .scale = call.real("spatial_scale", 1),
                            .rows = bins[0],
                            .columns = bins[1]});
}

}  // namespace

OpRows sampling_ops() {
  return {
      {"AffineGrid", affine_grid},
      {"DeformConv", deform_conv},
      {"GridSample", grid_sample<true>},
      {"GridSample", grid_sample<false>, microsoft_domain},
  };
}

OpRows region_ops() { return {{"MaxRoiPool", max_roi_pool}, {"RoiAlign", roi_align}}; }

}  // namespace plait::onnx
