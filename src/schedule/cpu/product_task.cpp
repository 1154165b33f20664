#include "schedule/cpu/product_task.hpp"

namespace plait::schedule::cpu {
namespace {

/// The multiply-adds that repay waking one more thread.
constexpr std::int64_t work_for_a_thread = 1 << 16;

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
  const auto split = [&](const Expr& items, const Expr& most, bool among_threads) {
    const Expr count = writer.on_host(items);
    const Expr parts = ceil_div(count, most);
    return Split{
        count,
        writer.on_host(among_threads ? min(ceil_div(parts, sharers) * sharers, count) : parts)};
  };
  const Range wanted = writer.band ? Range{writer.band->begin, writer.band->end} : Range{0, rows};
  // Threads divide the larger operand between them, so that each reads only its own part.
  const bool by_columns = likely(product.columns) > likely(rows);
  const Expr panels = ceil_div(product.columns, product.width);
  const Split tiles =
      split(ceil_div(wanted.end - wanted.begin, tile_rows), blocks.tiles, !by_columns);
  const Split bundles =
      split(ceil_div(panels, bundle), max(floor_div(blocks.panels, bundle), 1), by_columns);

  const Shape grid = {batches, (by_columns ? bundles : tiles).parts,
                      (by_columns ? tiles : bundles).parts};
  const Index task = unflatten(grid, writer.task());
  const auto range = [&](const Split& cut, const Expr& place, const Expr& unit, const Range& all) {
    const Expr part = builder.let(place);
    return Range{builder.let(all.begin + cut.start(part) * unit),
                 builder.let(min(all.begin + cut.start(part + 1) * unit, all.end))};
  };
  return {.count = sym::product(grid),
          .batch = position_in(builder, product.batch, task[0]),
          .rows = range(tiles, task[by_columns ? 2 : 1], tile_rows, wanted),
          .panels = range(bundles, task[by_columns ? 1 : 2], bundle, {0, panels})};
}

}  // namespace plait::schedule::cpu
