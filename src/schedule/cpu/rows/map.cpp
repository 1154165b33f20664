// A map stores each element of its root, and reduces nothing. All that there is to choose is how to
// walk through memory: in stretches between borders, in tiles, by `memcpy`, or in one plain nest.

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

/// With fewer vectors of bytes, the last and partial one would cost more than the others save.
constexpr std::int64_t least_narrow_vectors = 16;

/// From so many ops on, a formula is too long for the CPU to overlap it with the next vector's.
constexpr std::size_t least_interleaved_ops = 48;
/// The vectors that then go through it together get so many registers each.
constexpr int registers_of_a_long_formula = 8;

/// A call of `memcpy` pays from the first length on. The second is a task's.
constexpr std::int64_t least_copied_bytes = 2048;
constexpr std::int64_t most_copied_bytes = 128 << 10;

struct MapLoops {
  Nest outer;
  /// The vectors run along this one.
  Loop along;
  /// Present for a map in tiles.
  std::optional<Loop> across;
};

/// Where all values lie side by side, narrow ones fill their vectors, and a long formula takes
/// several vectors.
int most_lanes(const KernelWriter& writer, const MapSpace& space, const MapLoops& loops) {
  const Target& target = writer.library.target();
  std::int64_t widest = 1;
  for (const ir::NodePtr& node : writer.kernel.nodes) {
    const DType dtype = node->types().front().dtype;
    widest =
        std::max<std::int64_t>(widest, byte_size(is_view(node->op()) ? dtype : widened(dtype)));
  }
  for (const Stream& stream : space.streams) {
    widest = std::max<std::int64_t>(widest, byte_size(stream.value.dtype()));
  }
  const int vectors = writer.kernel.nodes.size() < least_interleaved_ops
                          ? 1
                          : target.vector_registers / registers_of_a_long_formula;
  const int lanes =
      std::min(static_cast<int>(vectors * target.vector_bytes / widest), loop::most_lanes);
  const bool is_plain =
      !loops.across && space.borders.empty() && !can_fail(writer.kernel) &&
      std::ranges::all_of(lane_strides(loops.along, lanes, space.offsets), is_dense);
  const bool is_long = likely(loops.along.extent()) >= least_narrow_vectors * lanes;
  return std::max(is_plain && is_long ? lanes : 1, target.lanes(DType::f32));
}

MapLoops choose_map_loops(const KernelWriter& writer, const MapSpace& space) {
  const Nest nest = merge_axes(space.axes, space.offsets);
  const VectorCosts costs(writer, space.streams, space.offsets);
  const bool may_tile =
      nest.size() > 1 && may_well_reach(writer.kernel.root.type().elements(), least_tiled_elements);

  VectorCosts::Choice best = costs.best_loop(nest);
  MapLoops loops = {.outer = nest};
  // Only the staged streams need to lie evenly across a tile, so two loops may make up its width.
  for (int end = may_tile ? static_cast<int>(nest.size()) : 0; end > 0; --end) {
    Nest others = nest;
    Loop across;
    for (int first = end - 1; first >= std::max(end - 2, 0) && others.size() > 1; --first) {
      across.axes = ir::joined(nest[first].axes, across.axes);
      others.erase(others.begin() + first);
      const VectorCosts::Choice tiled = costs.best_loop(others, &across);
      if (tiled.cost >= best.cost) continue;
      best = tiled;
      loops = {.outer = others, .across = across};
    }
  }
  if (nest.size() > 1 && costs.of_both(nest.end()[-2], nest.back()) < best.cost) {
    loops = {.outer = without_last(nest)};
    loops.outer.back().axes = ir::joined(loops.outer.back().axes, nest.back().axes);
    best.loop = loops.outer.size() - 1;
  }
  move_inward(loops.outer, best.loop);
  loops.along = loops.outer.back();
  loops.outer.pop_back();
  loops.along.lanes = lanes_for(loops.along.extent(), most_lanes(writer, space, loops));
  return loops;
}

/// Whether the root is a view of one stored value. The output is then the first stream of two.
bool only_copies(const KernelWriter& writer) {
  const Kernel& kernel = writer.kernel;
  if (kernel.outputs.size() != 1 || kernel.reads.size() != 1) return false;
  const auto is_read = [&](const Value& x) { return x == kernel.reads.front().value; };
  return is_read(look_through_views(kernel.root, kernel.index, is_read).value);
}

bool only_transposes(const KernelWriter& writer, const MapSpace& space, const MapLoops& loops) {
  const auto is_plain = [&](const Stream& stream) {
    return stream.stride_along(loops.along) == 1 && stream.stride_along(*loops.across);
  };
  return only_copies(writer) && std::ranges::count_if(space.streams, is_plain) == 1;
}

bool copies_long_runs(const KernelWriter& writer, const MapSpace& space, const Loop& along) {
  const auto is_contiguous = [&](const Stream& stream) { return stream.stride_along(along) == 1; };
  return only_copies(writer) && std::ranges::all_of(space.streams, is_contiguous) &&
         likely(along.extent()) * byte_size(writer.kernel.root.dtype()) >= least_copied_bytes;
}

/// `memcpy` can write whole lines without reading them first.
Expr emit_copies(KernelWriter& writer, const MapSpace& space, const MapLoops& loops) {
  const std::int64_t size = byte_size(writer.kernel.root.dtype());
  const Expr length = loops.along.extent();
  const std::int64_t most = most_copied_bytes / size;
  const Boxes boxes = share_out(
      writer, ir::joined(vector_counts(loops.outer), {ceil_div(length, most)}), min(length, most));
  const Expr begin = boxes.ranges.back().begin * most;
  const Expr bytes =
      writer.builder.let((min(boxes.ranges.back().end * most, length) - begin) * size);
  Point(writer).visit(loops.outer, boxes.ranges, [&](Point point) {
    loops.along.place(0, point.positions);
    const auto start = [&](const Stream& stream) {
      return loop::Address{stream.address.buffer,
                           substitute(stream.address.offset, point.positions) + begin};
    };
    writer.builder.emit(
        loop::Copy{start(space.streams.front()), start(space.streams.back()), bytes});
  });
  return boxes.tasks;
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
  if (copies_long_runs(writer, space, loops.along)) return emit_copies(writer, space, loops);

  const Nest nest = ir::joined(loops.outer, {loops.along});
  const Boxes boxes = share_out(writer, vector_counts(nest), loops.along.lanes);
  Point(writer).visit(nest, boxes.ranges, [&](Point point) { point.store_root(space.index); });
  return boxes.tasks;
}

}  // namespace plait::schedule::cpu
