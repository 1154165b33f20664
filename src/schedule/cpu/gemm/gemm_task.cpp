#include "schedule/cpu/gemm/gemm_task.hpp"

namespace plait::schedule::cpu {
namespace {

/// The multiply-adds that repay waking one more thread.
constexpr std::int64_t work_for_a_thread = 1 << 16;

/// With so many tasks for each thread, uneven shares cost little.
constexpr std::int64_t tasks_for_a_thread = 3;

Expr one_if_less(const Expr& a, const Expr& b) { return max(min(b - a, 1), 0); }

/// The parts of each side, of which there are at least as many as it has blocks. The `outer` side
/// is shared out evenly. If it has too few items for that, each is a part, and the `inner` is cut
/// too.
std::pair<Expr, Expr> among_threads(KernelWriter& writer, const Split& outer, const Split& inner,
                                    const Expr& sharers) {
  const Expr is_coarse = writer.on_host(
      min(one_if_less(outer.count, sharers * 2), one_if_less(0, mod(outer.count, sharers))));
  const Expr even = ceil_div(outer.parts, sharers) * sharers;
  const Expr cuts = ceil_div(sharers * tasks_for_a_thread, max(outer.count, 1));
  return {writer.on_host(min(max(even, is_coarse * outer.count), outer.count)),
          writer.on_host(min(max(inner.parts, is_coarse * cuts), inner.count))};
}

}  // namespace

ProductTask choose_task(KernelWriter& writer, const Product& product, const Blocks& blocks,
                        const Expr& bundle) {
  loop::Builder& builder = writer.builder;
  const Expr batches = sym::product(product.batch);
  const Expr rows = sym::product(product.rows);
  const Expr work = writer.on_host(
      floor_div(rows * product.columns * sym::product(product.depth), work_for_a_thread));
  const Expr sharers =
      writer.on_host(max(min(ceil_div(writer.library.threads(), max(batches, 1)), work), 1));
  const Range wanted = writer.band ? Range{writer.band->begin, writer.band->end} : Range{0, rows};
  const Expr panels = ceil_div(product.columns, product.width);
  const auto in_blocks = [&](const Expr& items, const Expr& most) {
    const Expr count = writer.on_host(items);
    return Split{count, writer.on_host(ceil_div(count, most))};
  };
  Split tiles = in_blocks(ceil_div(wanted.end - wanted.begin, tile_rows), blocks.tiles);
  Split bundles = in_blocks(ceil_div(panels, bundle), max(floor_div(blocks.panels, bundle), 1));

  // Threads divide the larger operand between them, so that each reads only its own part.
  // Where even a batch of one has the more rows, no code is spent on the choice.
  const bool is_tall = prove_less_equal(product.columns, with_unit_symbols(rows));
  const Expr by_columns = is_tall ? 0 : writer.on_host(one_if_less(rows, product.columns));
  const auto pick = [&](const Expr& if_by_columns, const Expr& otherwise) {
    return otherwise + by_columns * (if_by_columns - otherwise);
  };
  const auto pick_split = [&](const Split& a, const Split& b) {
    return Split{writer.on_host(max(pick(a.count, b.count), 0)),
                 writer.on_host(max(pick(a.parts, b.parts), 0))};
  };
  const auto [outer, inner] =
      among_threads(writer, pick_split(bundles, tiles), pick_split(tiles, bundles), sharers);
  tiles.parts = writer.on_host(max(pick(inner, outer), 0));
  bundles.parts = writer.on_host(max(pick(outer, inner), 0));

  const Shape grid = {batches, outer, inner};
  const Index task = unflatten(grid, writer.task());
  const Expr first = builder.let(task[1]);
  const Expr second = builder.let(task[2]);
  const auto range = [&](const Split& cut, const Expr& place, const Expr& unit, const Range& all) {
    const Expr part = builder.let(place);
    return Range{builder.let(all.begin + cut.start(part) * unit),
                 builder.let(min(all.begin + cut.start(part + 1) * unit, all.end))};
  };
  return {.count = sym::product(grid),
          .batch = position_in(builder, product.batch, task[0]),
          .rows = range(tiles, max(pick(second, first), 0), tile_rows, wanted),
          .panels = range(bundles, max(pick(first, second), 0), bundle, {0, panels})};
}

}  // namespace plait::schedule::cpu
