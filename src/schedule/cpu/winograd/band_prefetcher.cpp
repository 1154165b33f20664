#include "schedule/cpu/winograd/band_prefetcher.hpp"

#include "base/memory.hpp"

namespace plait::schedule::cpu {
namespace {

loop::Routine pixel_prefetch_routine(std::string name) {
  loop::Builder builder;
  const loop::Buffer start = builder.new_buffer(DType::u8);
  const Symbol pixels = Symbol::extent("pixels");
  const Symbol pixel_stride = Symbol::bounded("pixel_stride");
  const Symbol bytes = Symbol::extent("bytes");
  const auto line = static_cast<std::int64_t>(buffer_alignment);
  for_each_point(builder, {pixels, ceil_div(bytes, line)}, [&](const Index& at) {
    builder.emit(loop::Prefetch{{start, at[0] * pixel_stride + at[1] * line}});
  });
  return {.kind = loop::Routine::Kind::helper,
          .name = std::move(name),
          .buffers = {start},
          .integers = {pixels, pixel_stride, bytes},
          .body = builder.finish()};
}

}  // namespace

BandPrefetcher::BandPrefetcher(KernelWriter& writer, const ir::Tiling& tiling, const Value& image,
                               const Index& output_corner, const Index& input_corner, Expr tiles)
    : writer_(writer), shape_(tiling), tiles_(std::move(tiles)) {
  const Value& output = writer.kernel.anchor.value();
  const std::int64_t cached = writer.library.target().level2_bytes / std::int64_t{sizeof(float)};
  // Tiles that are whole planes apart fall into the same sets of the cache, and evict each other.
  if (shape_.column_axis != std::ssize(tiling) || shape_.planes() > 1) return;
  if (may_well_reach(image.type().elements(), cached)) {
    const auto in_image = [&](const Index& index) -> std::vector<loop::Address> {
      const loop::Address start = writer.address_of(image, Index(image.rank()));
      return {{start.buffer, start.offset + flatten(image.shape(), index)}};
    };
    add_streams(in_image, input_corner, image.shape().back(), shape_.rows.size());
  }
  if (may_well_reach(output.type().elements(), cached)) {
    add_streams([&](const Index& index) { return writer.streamed_by_epilogue(index); },
                output_corner, output.shape().back(), shape_.rows.side);
  }
}

void BandPrefetcher::add_streams(const Places& places_at, const Index& corner, const Expr& channels,
                                 int rows) {
  loop::Builder& builder = writer_.builder;
  const auto moved = [&](int axis, std::int64_t distance) {
    Index index = ir::joined(corner, {0});
    index[axis] = index[axis] + distance;
    return places_at(index);
  };
  // Without groups, the phases of a dilated axis take turns, and so leave no gaps.
  const std::int64_t spacing = shape_.group_axis ? shape_.columns.dilation : 1;
  const auto starts = moved(0, 0);
  const auto lower = moved(shape_.row_axis.value_or(0), shape_.row_axis ? shape_.rows.dilation : 0);
  const auto right = moved(shape_.column_axis, spacing);
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const auto bytes = static_cast<std::int64_t>(byte_size(starts[i].buffer.dtype));
    const auto stride = [&](const std::vector<loop::Address>& others) {
      return builder.let((others[i].offset - starts[i].offset) * bytes);
    };
    streams_.push_back({builder.alias(DType::u8, starts[i]), stride(lower), stride(right),
                        channels * bytes, rows});
  }
}

void BandPrefetcher::before_product(const Expr& point) const {
  if (streams_.empty()) return;
  loop::Builder& builder = writer_.builder;
  const std::string name = "prefetch_pixels";
  const int routine = writer_.library.helper(name, [&] { return pixel_prefetch_routine(name); });
  for (const Stream& stream : streams_) {
    // Each row of pixels takes an equal number of points.
    const int shares = shape_.points() / stream.rows;
    const Expr row = builder.let(floor_div(point, shares));
    const Expr share = builder.let(mod(point, shares));
    const Expr first = builder.let(floor_div(share * tiles_, shares));
    const Expr count = floor_div((share + 1) * tiles_, shares) - first;
    const Expr tile_stride = stream.pixel_stride * shape_.columns.side;
    // Pixels without gaps between them are one stretch.
    const Expr pixels = count * shape_.columns.side;
    const bool is_dense = stream.pixel_stride == stream.pixel_bytes;
    builder.emit(loop::Call{routine,
                            {{stream.start, row * stream.row_stride + first * tile_stride}},
                            {is_dense ? 1 : pixels, stream.pixel_stride,
                             stream.pixel_bytes * (is_dense ? pixels : 1)}});
  }
}

}  // namespace plait::schedule::cpu
