#include "schedule/cpu/gemm/gemm_task.hpp"

#include <algorithm>

#include "schedule/fusion/rounding.hpp"

namespace plait::schedule::cpu {
namespace {

/// The multiply-adds that repay waking one more thread.
constexpr std::int64_t work_for_a_thread = 1 << 16;

/// With so many tasks for each thread, uneven shares cost little.
constexpr std::int64_t tasks_for_a_thread = 3;

/// More would spill registers, and take longer to compile.
constexpr int most_epilogue_lanes = 32;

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

std::int64_t panels_rounded_together(const Kernel& kernel, const Product& product) {
  const std::optional<ir::Rounding> rounding = ir::Rounding::of(*kernel.root.node);
  if (!rounding) return 1;
  return columns_rounded_together(product, rounding->block_size).value() / product.width;
}

GemmTask::GemmTask(KernelWriter& writer, const Product& product, const Blocks& blocks,
                   int single_row_panels)
    : most_rows(std::min(blocks.tiles * tile_rows, sym::product(product.rows).bounds().highest)),
      sums_stride(blocks.panels * product.width),
      writer_(writer),
      product_(product),
      rounding_(writer, sums_stride) {
  const Expr is_single_row = max(min(2 - sym::product(product.rows), 1), 0);
  const std::int64_t rounded = panels_rounded_together(writer.kernel, product);
  choose_block(blocks, rounded > 1
                           ? rounded
                           : writer.on_host(max(is_single_row * single_row_panels,
                                                std::max(epilogue_lanes() / product.width, 1))));
  sums_ = writer.scratch(product.dtype, most_rows * sums_stride);
}

/// Tasks start at multiples of `bundle` panels, which divides those of `blocks`.
void GemmTask::choose_block(const Blocks& blocks, const Expr& bundle) {
  loop::Builder& builder = writer_.builder;
  const Expr batches = sym::product(product_.batch);
  const Expr m = sym::product(product_.rows);
  const Expr work = writer_.on_host(
      floor_div(m * product_.columns * sym::product(product_.depth), work_for_a_thread));
  const Expr sharers =
      writer_.on_host(max(min(ceil_div(writer_.library.threads(), max(batches, 1)), work), 1));
  const Range wanted = writer_.band ? Range{writer_.band->begin, writer_.band->end} : Range{0, m};
  const Expr all_panels = ceil_div(product_.columns, product_.width);
  const auto in_blocks = [&](const Expr& items, const Expr& most) {
    const Expr known = writer_.on_host(items);
    return Split{known, writer_.on_host(ceil_div(known, most))};
  };
  Split tiles = in_blocks(ceil_div(wanted.end - wanted.begin, tile_rows), blocks.tiles);
  Split bundles = in_blocks(ceil_div(all_panels, bundle), max(floor_div(blocks.panels, bundle), 1));

  // Threads divide the larger operand between them, so that each reads only its own part.
  // Where even a batch of one has the more rows, no code is spent on the choice.
  const bool is_tall = prove_less_equal(product_.columns, with_unit_symbols(m));
  const Expr by_columns = is_tall ? 0 : writer_.on_host(one_if_less(m, product_.columns));
  const auto pick = [&](const Expr& if_by_columns, const Expr& otherwise) {
    return otherwise + by_columns * (if_by_columns - otherwise);
  };
  const auto pick_split = [&](const Split& a, const Split& b) {
    return Split{writer_.on_host(max(pick(a.count, b.count), 0)),
                 writer_.on_host(max(pick(a.parts, b.parts), 0))};
  };
  const auto [outer, inner] =
      among_threads(writer_, pick_split(bundles, tiles), pick_split(tiles, bundles), sharers);
  tiles.parts = writer_.on_host(max(pick(inner, outer), 0));
  bundles.parts = writer_.on_host(max(pick(outer, inner), 0));

  const Shape grid = {batches, outer, inner};
  const Index task = unflatten(grid, writer_.task());
  const Expr first = builder.let(task[1]);
  const Expr second = builder.let(task[2]);
  const auto range = [&](const Split& cut, const Expr& place, const Expr& unit, const Range& all) {
    const Expr part = builder.let(place);
    return Range{builder.let(all.begin + cut.start(part) * unit),
                 builder.let(min(all.begin + cut.start(part + 1) * unit, all.end))};
  };
  count = sym::product(grid);
  batch = position_in(builder, product_.batch, task[0]);
  rows = range(tiles, max(pick(second, first), 0), tile_rows, wanted);
  panels = range(bundles, max(pick(first, second), 0), bundle, {0, all_panels});
}

loop::Address GemmTask::sums_of(const Expr& panel) const {
  return {sums_, (panel - panels.begin) * product_.width};
}

loop::Address GemmTask::in_batch(const Value& packed, const Expr& offset) const {
  Index index = batch;
  index.resize(packed.rank(), 0);
  const loop::Address start = writer_.address_of(packed, index);
  return {start.buffer, start.offset + offset};
}

void GemmTask::for_each_row(const std::function<void(const Expr&, const Index&)>& body) const {
  loop::Builder& builder = writer_.builder;
  builder.repeat(rows.begin, rows.end, [&](const Expr& row) {
    const Expr position = known_below(builder, row, sym::product(product_.rows));
    body(row - rows.begin, unflatten(product_.rows, position));
  });
}

/// Several vectors at a time hide each other's latency. Requantizing is the longest chain.
int GemmTask::epilogue_lanes() const {
  const int least = writer_.library.target().lanes(product_.dtype);
  const int vectors = product_.form == ir::PanelForm::interleaved ? 4 : 2;
  int lanes = std::min(least * vectors, most_epilogue_lanes);
  while (lanes > least && mod(product_.columns, lanes) != 0) lanes /= 2;
  return lanes;
}

void GemmTask::run_epilogue() const {
  loop::Builder& builder = writer_.builder;
  const int lanes = epilogue_lanes();
  const Expr first_column = panels.begin * product_.width;
  const Range vectors = {
      floor_div(first_column, lanes),
      min(ceil_div(panels.end * product_.width, lanes), ceil_div(product_.columns, lanes))};
  for_each_row([&](const Expr& row, const Index& index) {
    for_each_vector(builder, product_.columns, lanes, vectors,
                    [&](const Expr& column, const Strip& strip) {
                      const Expr place = column - first_column;
                      const Register sum = builder.load({sums_, row * sums_stride + place}, lanes);
                      rounding_.staging(Evaluator(writer_).within(strip), place)
                          .finish_anchor(product_.result_index(batch, index, column), sum);
                    });
    const Expr columns = min(panels.end * product_.width, product_.columns) - first_column;
    rounding_.enqueue(
        0, writer_.kernel.root_index(product_.result_index(batch, index, first_column)), columns);
    rounding_.advance(columns);
  });
  rounding_.flush();
}

}  // namespace plait::schedule::cpu
