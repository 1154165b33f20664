#include "schedule/cpu/rows/map_in_pieces.hpp"

#include <algorithm>
#include <cstdlib>

#include "schedule/cpu/rows/point.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/cpu/transposition.hpp"
#include "schedule/fusion/rows.hpp"

namespace plait::schedule::cpu {
namespace {

/// The work after the pad or concat is compiled for each stretch, so their product is limited.
constexpr std::size_t most_stretches = 17;
constexpr std::size_t most_repeated_nodes = 192;
/// Where so many vectors lie inside each position of the axis, a test for each costs little.
constexpr std::int64_t vectors_that_hide_a_test = 4;

/// What is left of `position` without `axis`, if the two move together and no other axis has a
/// part.
std::optional<Expr> shift_from(const Symbol& axis, const Expr& position, const Domain& axes) {
  const Expr shift = position - axis;
  const auto has_a_part = [&](const Symbol& other) { return mentions(shift, other); };
  return std::ranges::none_of(axes, has_a_part) ? std::optional(shift) : std::nullopt;
}

/// The places on `axis` at which a piece begins or ends, in order, with 0 and the extent. One whose
/// order is not known is left out, so its test stays.
Shape cuts_along(const Symbol& axis, const MapSpace& space) {
  Shape cuts = {0, *axis.end()};
  for (const Border& border : space.borders) {
    const std::optional<Expr> shift = shift_from(axis, border.position, space.axes);
    if (!shift) continue;
    for (const Expr& cut : {-*shift, border.extent - *shift}) {
      if (cuts.size() > most_stretches + 1 || std::ranges::count(cuts, cut) > 0) continue;
      const auto before = std::ranges::adjacent_find(cuts, [&](const Expr& a, const Expr& b) {
        return prove_less_equal(a, cut) && prove_less_equal(cut, b);
      });
      if (before != cuts.end()) cuts.insert(before + 1, cut);
    }
  }
  return cuts;
}

/// Whether one loop can run over the axes from `first` on, with whole vectors for its accesses.
bool streams_along(const MapSpace& space, std::size_t first, int lanes) {
  const Domain inner = ir::rest_of(space.axes, first);
  std::vector<Expr> offsets = space.offsets;
  std::erase_if(offsets, [&](const Expr& x) { return shift_from(inner[0], x, space.axes); });
  const Nest nest = merge_axes(inner, offsets);
  return nest.size() == 1 && std::ranges::all_of(space.streams, [&](const Stream& stream) {
           const std::optional<Expr> stride =
               lane_strides(nest[0], lanes, {stream.address.offset})[0];
           return is_dense(stride) || (!stream.is_output && stride && stride->constant() &&
                                       std::abs(stride->offset()) <= most_interleaved);
         });
}

Expr emit_stretches(KernelWriter& writer, const MapSpace& space, std::size_t cut_axis,
                    const Shape& cuts, int lanes) {
  const Symbol& axis = space.axes[cut_axis];
  const Domain inside = ir::rest_of(space.axes, cut_axis + 1);
  const Nest outer = merge_axes(ir::first_of(space.axes, cut_axis), space.offsets);

  // A row that is longer than a task is shared: each part has that share of every stretch.
  const Expr row = *axis.end() * product(extents_of(inside));
  const Expr parts = writer.on_host(max(ceil_div(row, task_elements), 1));
  const Boxes boxes =
      share_out(writer, ir::joined(vector_counts(outer), {parts}), min(row, task_elements));
  const Range own = parts == 1 ? Range{0, 1} : boxes.ranges.back();

  std::vector<std::pair<Loop, Range>> stretches;
  for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
    Loop loop = {ir::joined({Symbol::index("i", max(cuts[i + 1] - cuts[i], 0))}, inside)};
    loop.lanes = lanes_for(loop.extent(), lanes);
    const Split vectors = {vector_count(loop), parts};
    const Expr begin = writer.builder.let(vectors.start(own.begin));
    stretches.emplace_back(loop, Range{begin, writer.builder.let(vectors.start(own.end))});
  }
  Point(writer).visit(outer, boxes.ranges, [&](const Point& line) {
    for (std::size_t i = 0; i < stretches.size(); ++i) {
      const auto& [loop, vectors] = stretches[i];
      line.visit(loop, vectors, [&](Point point) {
        const Expr position = cuts[i] + point.positions.at(loop.axes.front());
        point.positions.emplace(axis, position);
        point.evaluator.confine(position, cuts[i], cuts[i + 1]);
        point.store_root(space.index);
      });
    }
  });
  return boxes.tasks;
}

}  // namespace

std::optional<Expr> emit_map_in_pieces(KernelWriter& writer, const MapSpace& space) {
  const int lanes = writer.library.target().lanes(DType::f32);
  Expr inside = 1;
  for (std::size_t axis = space.axes.size(); axis-- > 0 && !space.borders.empty();) {
    if (mod(inside, lanes) == 0 || likely(inside) >= vectors_that_hide_a_test * lanes) break;
    const Shape cuts = cuts_along(space.axes[axis], space);
    const std::size_t stretches = cuts.size() - 1;
    inside = inside * *space.axes[axis].end();
    if (stretches == 1) continue;
    const bool fills_vectors = may_well_reach(inside, std::ssize(cuts) * lanes / 4);
    const bool suits = fills_vectors && stretches <= most_stretches &&
                       stretches * writer.kernel.nodes.size() <= most_repeated_nodes &&
                       streams_along(space, axis, lanes);
    if (!suits) break;
    return emit_stretches(writer, space, axis, cuts, lanes);
  }
  return std::nullopt;
}

}  // namespace plait::schedule::cpu
