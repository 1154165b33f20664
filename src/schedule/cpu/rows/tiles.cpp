#include "schedule/cpu/rows/tiles.hpp"

#include <algorithm>

#include "schedule/cpu/transposition.hpp"

namespace plait::schedule::cpu {
namespace {

/// A square of this side takes a third of the level 1 cache, in f32.
constexpr std::int64_t tile_side = 64;

/// A tile that is narrow across is that much longer.
std::int64_t length_along(const Loop& across) {
  const std::int64_t width =
      std::clamp<std::int64_t>(across.extent().bounds().highest, 1, tile_side);
  return tile_side / width * tile_side;
}

Expr position_on(const Loop& loop) {
  Index index(loop.axes.begin(), loop.axes.end());
  Shape extents;
  for (const Symbol& axis : loop.axes) extents.push_back(*axis.end());
  return flatten(extents, index);
}

}  // namespace

bool is_staged(const Stream& stream, const Loop& along, const Loop& across) {
  const std::optional<Expr> stride = stream.stride_along(along);
  return stream.can_be_staged && stride && !is_dense(stride) && stream.stride_along(across) == 1 &&
         !mentions(*stride, across.axes.back());
}

Tiles::Tiles(KernelWriter& writer, const std::vector<Stream>& streams, const Loop& along,
             const Loop& across)
    : writer_(writer), across_{across, tile_side}, along_{along, length_along(across)} {
  const std::int64_t rows = std::min(across.extent().bounds().highest, tile_side + largest_square);
  for (const Stream& stream : streams) {
    if (!is_staged(stream, along, across)) continue;
    staged_.push_back(stream);
    stages_.push_back(
        writer.scratch(stream.value.dtype(), rows * (along_.length + largest_square)));
  }
}

// The last tile takes a rest that is too short for a square.
Expr Tiles::Side::count() const {
  return max(floor_div(loop.extent() + length - largest_square, length), 1);
}

Range Tiles::Side::range(loop::Builder& builder, const Expr& tile) const {
  if (count() == 1) return {0, loop.extent()};
  const Expr is_last = max(tile + 2 - count(), 0);
  return {tile * length,
          builder.let(min((tile + 1) * length + is_last * largest_square, loop.extent()))};
}

Shape Tiles::counts() const { return {across_.count(), along_.count()}; }

Expr Tiles::elements_of_one() const {
  return min(across_.loop.extent(), across_.length) * min(along_.loop.extent(), along_.length);
}

void Tiles::for_each_tile(const Point& outer, const std::vector<Range>& box,
                          const std::function<void(const Range&, const Range&)>& body) const {
  loop::Builder& builder = *outer.builder;
  for_each_point(builder, counts(), box, [&](const Index& tile) {
    const Range across = across_.range(builder, tile[0]);
    body(across, along_.range(builder, tile[1]));
  });
}

loop::Address Tiles::corner(const Stream& stream, const Point& outer, const Range& across,
                            const Range& along) const {
  sym::Substitution positions = outer.positions;
  across_.loop.place(0, positions);
  along_.loop.place(0, positions);
  const Expr offset = stream.address.offset +
                      across.begin * stream.stride_along(across_.loop).value() +
                      along.begin * stream.stride_along(along_.loop).value();
  return {stream.address.buffer, substitute(offset, positions)};
}

void Tiles::visit(const Point& outer, const std::vector<Range>& box, const Body& body) const {
  const std::int64_t stage_stride = along_.length + largest_square;
  for_each_tile(outer, box, [&](const Range& across, const Range& along) {
    const auto exchange = [&](bool outputs) {
      for (std::size_t i = 0; i < staged_.size(); ++i) {
        if (staged_[i].is_output != outputs) continue;
        const StridedRows stage = {{stages_[i], 0}, stage_stride};
        const StridedRows memory = {
            corner(staged_[i], outer, across, along),
            substitute(staged_[i].stride_along(along_.loop).value(), outer.positions)};
        const Expr width = across.end - across.begin;
        const Expr length = along.end - along.begin;
        outputs ? transpose_exactly(writer_, stage, width, length, memory)
                : transpose_exactly(writer_, memory, length, width, stage);
      }
    };
    Point tile = outer;
    for (std::size_t i = 0; i < staged_.size(); ++i) {
      const Expr place = (position_on(across_.loop) - across.begin) * stage_stride +
                         position_on(along_.loop) - along.begin;
      tile.staged.push_back({staged_[i].value, {stages_[i], place}});
    }
    exchange(false);
    const int lanes = along_.loop.lanes;
    body(tile, across, {floor_div(along.begin, lanes), ceil_div(along.end, lanes)});
    exchange(true);
  });
}

void Tiles::copy(const Point& outer, const std::vector<Range>& box, const Stream& from,
                 const Stream& to) const {
  const bool reads_along = from.stride_along(along_.loop) == 1;
  for_each_tile(outer, box, [&](const Range& across, const Range& along) {
    const auto rows_of = [&](const Stream& stream, const Side& side) {
      return StridedRows{corner(stream, outer, across, along),
                         substitute(stream.stride_along(side.loop).value(), outer.positions)};
    };
    const Expr width = across.end - across.begin;
    const Expr length = along.end - along.begin;
    reads_along
        ? transpose_exactly(writer_, rows_of(from, across_), width, length, rows_of(to, along_))
        : transpose_exactly(writer_, rows_of(from, along_), length, width, rows_of(to, across_));
  });
}

}  // namespace plait::schedule::cpu
