#include "schedule/cpu/winograd/input_tiles.hpp"

#include <fmt/format.h>

#include "schedule/cpu/winograd/line_transform.hpp"

namespace plait::schedule::cpu {
namespace {

/// Its integers are the channels, and then for the rows and the columns their count and their span.
loop::Routine tile_copy_routine(std::string name, int lanes) {
  loop::Builder builder;
  const loop::Buffer to = builder.new_buffer(DType::f32);
  const loop::Buffer plane = builder.new_buffer(DType::f32);
  const Symbol channels = Symbol::extent("channels");
  struct Axis {
    Symbol count = Symbol::extent("count");
    Symbol first = Symbol::bounded("first");
    Symbol step = Symbol::extent("step");
    Symbol end = Symbol::extent("end");
  };
  const Axis rows;
  const Axis columns;
  const Expr lane = builder.lanes(lanes);
  for_each_point(builder, {rows.count, columns.count}, [&](const Index& at) {
    const Expr row = rows.first + at[0] * rows.step;
    const Expr column = columns.first + at[1] * columns.step;
    const Register inside = builder.binary(BinaryOp::bit_and, is_within(builder, row, rows.end),
                                           is_within(builder, column, columns.end));
    builder.repeat(ceil_div(channels, lanes), [&](const Expr& vector) {
      const Expr channel = builder.let(min(vector * lanes, channels - lanes)) + lane;
      builder.store({to, (at[0] * columns.count + at[1]) * channels + channel},
                    builder.load({plane, row + column + channel}, lanes, inside));
    });
  });
  return {.kind = loop::Routine::Kind::helper,
          .name = std::move(name),
          .buffers = {to, plane},
          .integers = {channels, rows.count, rows.first, rows.step, rows.end, columns.count,
                       columns.first, columns.step, columns.end},
          .body = builder.finish()};
}

int inputs_of(const ir::Matrix& matrix) { return static_cast<int>(matrix.front().size()); }

}  // namespace

InputTiles::InputTiles(KernelWriter& writer, Value image, Shape before, const TileShape& shape,
                       ir::Matrix down_columns, ir::Matrix along_rows)
    : writer_(writer),
      image_(std::move(image)),
      before_(std::move(before)),
      shape_(shape),
      down_columns_(std::move(down_columns)),
      along_rows_(std::move(along_rows)),
      channels_(image_.shape().back()),
      border_(writer.scratch(DType::f32, channels_ * shape.points())),
      halfway_(writer.scratch(DType::f32, channels_ * shape.points())) {}

void InputTiles::transform(const Index& corner, const loop::Address& points, const Expr& stride,
                           const std::optional<loop::Address>& magnitudes) const {
  loop::Builder& builder = writer_.builder;
  const int rows = inputs_of(down_columns_);
  const int columns = inputs_of(along_rows_);
  const int width = shape_.columns.size();
  const auto transform_rows = [&](const PixelLines& from) {
    const PixelLines to = shape_.row_axis ? PixelLines{{halfway_, 0}, channels_ * width, channels_}
                                          : PixelLines{points, 0, stride};
    transform_lines(writer_, along_rows_, rows, channels_, from, to, magnitudes);
  };

  const Place place = locate(corner);
  const auto room = [](const Span& span, int count) {
    return max(span.end - span.step * (count - 1), 0);
  };
  const Register is_inside = builder.binary(
      BinaryOp::bit_and, is_within(builder, place.rows.first, room(place.rows, rows)),
      is_within(builder, place.columns.first, room(place.columns, columns)));
  builder.when(
      is_inside,
      [&] {
        const Expr first = place.plane.offset + place.rows.first + place.columns.first;
        transform_rows({{place.plane.buffer, first}, place.rows.step, place.columns.step});
      },
      [&] {
        copy(place, rows, columns, {border_, 0});
        transform_rows({{border_, 0}, channels_ * columns, channels_});
      });
  if (!shape_.row_axis) return;
  transform_lines(writer_, down_columns_, width, channels_,
                  {{halfway_, 0}, channels_, channels_ * width}, {points, stride, stride * width});
}

void InputTiles::copy(const Index& corner, int rows, int columns, const loop::Address& to) const {
  copy(locate(corner), rows, columns, to);
}

Index InputTiles::in_image(Index corner) const {
  for (std::size_t axis = 0; axis < corner.size(); ++axis)
    corner[axis] = corner[axis] - before_[axis];
  return corner;
}

/// A plane in the zeros is one without rows.
InputTiles::Place InputTiles::locate(const Index& corner) const {
  loop::Builder& builder = writer_.builder;
  const Shape& extents = image_.shape();
  Place place = {.plane = writer_.address_of(image_, Index(image_.rank())), .rows = {0, 0, 1}};
  std::optional<Register> has_plane;
  for (int axis = 0; axis < std::ssize(corner); ++axis) {
    const Expr stride = product(ir::rest_of(extents, axis + 1));
    const Expr position = in_image(corner)[axis];
    const Expr first = builder.let(position * stride);
    if (axis == shape_.row_axis) {
      place.rows = {first, stride * shape_.rows.dilation, stride * extents[axis]};
    } else if (axis == shape_.column_axis) {
      place.columns = {first, stride * shape_.columns.dilation, stride * extents[axis]};
    } else {
      place.plane.offset = place.plane.offset + first;
      if (axis == 0) continue;
      const Register inside = is_within(builder, position, extents[axis]);
      has_plane = has_plane ? builder.binary(BinaryOp::bit_and, *has_plane, inside) : inside;
    }
  }
  if (has_plane) {
    place.rows.end = builder.bind(
        builder.select(*has_plane, builder.index(place.rows.end), builder.index(0)), {.lowest = 0});
  }
  return place;
}

void InputTiles::copy(const Place& place, int rows, int columns, const loop::Address& to) const {
  const int lanes = lanes_within(writer_.library.target(), channels_);
  const std::string name = fmt::format("copy_tile_in_{}", lanes);
  const int routine = writer_.library.helper(name, [&] { return tile_copy_routine(name, lanes); });
  writer_.builder.emit(
      loop::Call{routine,
                 {to, place.plane},
                 {channels_, rows, place.rows.first, place.rows.step, place.rows.end, columns,
                  place.columns.first, place.columns.step, place.columns.end}});
}

}  // namespace plait::schedule::cpu
