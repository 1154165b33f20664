// The transforms that a training step keeps in memory: those of an image and a cotangent, for the
// gradient of the weights, and that of the weights themselves.

#include "ir/packed/winograd.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/cpu/winograd/input_tiles.hpp"
#include "schedule/cpu/winograd/line_transform.hpp"
#include "schedule/node_traits.hpp"

namespace plait::schedule::cpu {
namespace {

/// The weights of one tap that are transformed together. More make longer runs of stores; all
/// their points must fit in the level 2 cache.
constexpr std::int64_t weights_in_a_run = 1024;

/// Passes a row of the anchor's last axis to the epilogue. Each point is a stream of stores, which
/// are more than the hardware follows, so this asks for the lines of the row that comes `next`.
void finish_staged_row(KernelWriter& writer, const Index& row, const Index& next,
                       const loop::Address& stage) {
  for_each_vector(
      writer.builder, writer.kernel.anchor.value().shape().back(),
      writer.library.target().lanes(DType::f32), [&](const Expr& channel, const Strip& strip) {
        Evaluator evaluator = Evaluator(writer).within(strip);
        const Expr first = strip.lanes > 1 ? channel - strip.varying.front() : channel;
        for (const auto& line : writer.streamed_by_epilogue(ir::joined(next, {first}))) {
          writer.builder.emit(loop::Prefetch{line});
        }
        evaluator.finish_anchor(ir::joined(row, {channel}),
                                evaluator.load({stage.buffer, stage.offset + channel}));
      });
}

Expr emit_tiles_to_points(KernelWriter& writer, const Value& points) {
  loop::Builder& builder = writer.builder;
  const Value& padded = points.operand(0);
  const Value image = without_border(padded);
  const ir::TileAxis axis = ir::winograd_input_axis(points);
  const ir::Matrix matrix = ir::winograd_input_matrix(points);
  const TileShape shape({axis, axis});
  const InputTiles inputs(writer, image,
                          image == padded ? Shape(padded.rank(), 0) : padded.as<ir::Pad>()->before,
                          shape, matrix, matrix);
  const Expr channels = points.shape().back();
  const loop::Buffer stage = writer.scratch(DType::f32, channels * shape.points());

  const Shape tiles(points.shape().begin() + 1, points.shape().end() - 1);
  const Boxes boxes = share_out(writer, tiles, channels * shape.points());
  for_each_point(builder, tiles, boxes.ranges, [&](const Index& tile) {
    inputs.transform({tile[0], tile[1] * axis.side, tile[2] * axis.side}, {stage, 0}, channels);
    builder.repeat(shape.points(), [&](const Expr& point) {
      finish_staged_row(writer, ir::joined({point}, tile), {point, tile[0], tile[1], tile[2] + 1},
                        {stage, point * channels});
    });
  });
  return boxes.tasks;
}

/// A tap's channels and features are neighbours, so a run of them is transformed as one pixel.
Expr emit_weights_to_points(KernelWriter& writer, const Value& points) {
  loop::Builder& builder = writer.builder;
  const ir::Matrix matrix = ir::winograd_input_matrix(points);
  const int side = static_cast<int>(matrix.size());
  const int taps = static_cast<int>(matrix.front().size());
  const Expr channels = points.shape()[1];
  const Expr features = points.shape()[2];
  const Expr rows = writer.on_host(max(floor_div(weights_in_a_run, max(features, 1)), 1));
  // A line more keeps the points out of each other's sets of the cache.
  const Expr run = rows * features + writer.library.target().lanes(DType::f32);
  const loop::Buffer halfway = writer.scratch(DType::f32, run * taps * side);
  const loop::Buffer stage = writer.scratch(DType::f32, run * side * side);

  const Shape runs = {ceil_div(channels, rows)};
  const Boxes boxes = share_out(writer, runs, run * side * side);
  for_each_point(builder, runs, boxes.ranges, [&](const Index& number) {
    const Expr first = builder.let(number[0] * rows);
    const Expr count = builder.let(max(min(rows, channels - first), 1));
    const Expr tap = channels * features;
    transform_lines(writer, matrix, taps, count * features,
                    {writer.address_of(points.operand(0), {0, 0, first, 0}), tap * taps, tap},
                    {{halfway, 0}, run * side, run});
    transform_lines(writer, matrix, side, count * features, {{halfway, 0}, run, run * side},
                    {{stage, 0}, run, run * side});
    for_each_point(builder, {side * side, count}, [&](const Index& at) {
      const Expr channel = known_below(builder, first + at[1], channels);
      finish_staged_row(writer, {at[0], channel}, {at[0], channel + rows},
                        {stage, at[0] * run + at[1] * features});
    });
  });
  return boxes.tasks;
}

}  // namespace

Expr emit_winograd_input(KernelWriter& writer) {
  const Value points = writer.kernel.anchor.value();
  return (ir::is_winograd_weights(points) ? emit_weights_to_points : emit_tiles_to_points)(writer,
                                                                                           points);
}

}  // namespace plait::schedule::cpu
