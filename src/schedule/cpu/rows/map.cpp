// A map stores each element of its root, and reduces nothing. All that there is to choose is how to
// walk through memory: in stretches between borders, in tiles, or in one plain nest.

#include <algorithm>

#include "ir/packed/rounded_blocks.hpp"
#include "schedule/cpu/generators.hpp"
#include "schedule/cpu/rows/map_in_pieces.hpp"
#include "schedule/cpu/rows/tiles.hpp"
#include "schedule/cpu/rows/vector_costs.hpp"
#include "schedule/cpu/tasks.hpp"

namespace plait::schedule::cpu {
namespace {

/// Fewer elements do not repay the compiling of a transposition.
constexpr std::int64_t least_tiled_elements = 512;

struct MapLoops {
  Nest outer;
  /// The vectors run along this one.
  Loop along;
  /// Present for a map in tiles.
  std::optional<Loop> across;
};

MapLoops choose_map_loops(const KernelWriter& writer, const MapSpace& space) {
  const Nest nest = merge_axes(space.axes, space.offsets);
  const VectorCosts costs(writer, space.streams, space.offsets);
  const bool may_tile =
      nest.size() > 1 && may_well_reach(writer.kernel.root.type().elements(), least_tiled_elements);

  VectorCosts::Choice best = costs.best_loop(nest);
  MapLoops loops = {.outer = nest};
  for (std::size_t i = nest.size(); may_tile && i-- > 0;) {
    Nest others = nest;
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(i));
    const VectorCosts::Choice tiled = costs.best_loop(others, &nest[i]);
    if (tiled.cost >= best.cost) continue;
    best = tiled;
    loops = {.outer = others, .across = nest[i]};
  }
  if (nest.size() > 1 && costs.of_both(nest.end()[-2], nest.back()) < best.cost) {
    loops = {.outer = without_last(nest)};
    loops.outer.back().axes = ir::joined(loops.outer.back().axes, nest.back().axes);
    best.loop = loops.outer.size() - 1;
  }
  move_inward(loops.outer, best.loop);
  loops.along = loops.outer.back();
  loops.outer.pop_back();
  loops.along.lanes = lanes_for(loops.along.extent(), writer.library.target().lanes(DType::f32));
  return loops;
}

/// Whether the root is a view of one stored value, which lies the other way round in a tile.
bool only_transposes(const KernelWriter& writer, const MapSpace& space, const MapLoops& loops) {
  const Kernel& kernel = writer.kernel;
  if (space.streams.size() != 2 || kernel.reads.size() != 1) return false;
  const auto is_read = [&](const Value& x) { return x == kernel.reads.front().value; };
  const auto is_plain = [&](const Stream& stream) {
    return stream.stride_along(loops.along) == 1 && stream.stride_along(*loops.across);
  };
  return is_read(look_through_views(kernel.root, kernel.index, is_read).value) &&
         std::ranges::count_if(space.streams, is_plain) == 1;
}

Expr emit_map_in_tiles(KernelWriter& writer, const MapSpace& space, const MapLoops& loops) {
  const bool is_copy = only_transposes(writer, space, loops);
  const Tiles tiles(writer, is_copy ? std::vector<Stream>() : space.streams, loops.along,
                    loops.across.value());
  const Boxes boxes = share_out(writer, ir::joined(vector_counts(loops.outer), tiles.counts()),
                                tiles.elements_of_one());
  const std::vector<Range> box = ir::rest_of(boxes.ranges, loops.outer.size());
  Point(writer).visit(loops.outer, boxes.ranges, [&](const Point& outer) {
    if (is_copy) return tiles.copy(outer, box, space.streams.back(), space.streams.front());
    tiles.visit(outer, box, [&](const Point& tile, const Range& across, const Range& vectors) {
      tile.visit({*loops.across, loops.along}, {across, vectors},
                 [&](Point point) { point.store_root(space.index); });
    });
  });
  return boxes.tasks;
}

}  // namespace

Expr emit_map(KernelWriter& writer) {
  if (ir::Rounding::of(*writer.kernel.root.node)) return emit_rows(writer);
  const MapSpace space(writer);
  if (const std::optional<Expr> tasks = emit_map_in_pieces(writer, space)) return *tasks;
  const MapLoops loops = choose_map_loops(writer, space);
  if (loops.across) return emit_map_in_tiles(writer, space, loops);

  const Nest nest = ir::joined(loops.outer, {loops.along});
  const Boxes boxes = share_out(writer, vector_counts(nest), loops.along.lanes);
  Point(writer).visit(nest, boxes.ranges, [&](Point point) { point.store_root(space.index); });
  return boxes.tasks;
}

}  // namespace plait::schedule::cpu
