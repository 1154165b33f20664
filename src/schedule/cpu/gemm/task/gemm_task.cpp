#include "schedule/cpu/gemm/task/gemm_task.hpp"

#include <algorithm>
#include <numeric>

#include "base/memory.hpp"
#include "ir/packed/rounded_blocks.hpp"
#include "schedule/fusion/rounding.hpp"

namespace plait::schedule::cpu {
namespace {

/// The multiply-adds that repay waking one more thread.
constexpr std::int64_t work_for_a_thread = 1 << 16;

/// With so many tasks for each thread, uneven shares cost little.
constexpr std::int64_t tasks_for_a_thread = 3;

/// An epilogue along the rows writes a stretch of each column. With fewer rows those would be too
/// short for the CPU's prefetcher; with more, the sums would be far from level 1.
constexpr std::int64_t tiles_for_long_stretches = 32;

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

/// The panels of which a task takes a multiple, so that its epilogue has whole blocks to round, all
/// the phases of a column, or whole rows to fold.
std::int64_t panels_together(const Kernel& kernel, const Product& product,
                             const EpilogueOrder& order) {
  const std::int64_t all = ceil_div(product.columns, product.width).bounds().highest;
  if (product.split > 1) return all;
  if (const std::optional<ir::Rounding> rounding = ir::Rounding::of(*kernel.root.node)) {
    return columns_rounded_together(product, rounding->block_size).value() / product.width;
  }
  const std::int64_t columns = std::lcm(order.phases * order.phase_distance, product.width);
  return std::clamp<std::int64_t>(all, 1, columns / product.width);
}

/// Whether several batches share each cache line of the left operand and of the result, as a
/// convolution's small groups do.
bool has_narrow_groups(const Product& product) {
  const auto line = static_cast<std::int64_t>(buffer_alignment / byte_size(product.dtype));
  return product.value.as<ir::Conv>() != nullptr && prove_less_equal(product.columns, 2 * line);
}

}  // namespace

Blocks suit_epilogue(Blocks blocks, const Kernel& kernel, const Product& product,
                     const EpilogueOrder& order) {
  const std::int64_t together = panels_together(kernel, product, order);
  blocks.panels = std::max<std::int64_t>(blocks.panels / together, 1) * together;
  if (product.split > 1) blocks.panels = together;
  if (order.direction == EpilogueOrder::Direction::along_rows) {
    blocks.tiles = std::max(blocks.tiles, tiles_for_long_stretches / order.phases);
  }
  return blocks;
}

GemmTask::GemmTask(KernelWriter& writer, const Product& product, const Blocks& blocks,
                   const EpilogueOrder& order, int single_row_panels)
    : most_columns((order.direction == EpilogueOrder::Direction::none ? 1 : blocks.panels) *
                   product.width),
      sums_stride(most_columns * product.split),
      writer_(writer),
      product_(product) {
  const Expr m = sym::product(product.rows);
  const bool is_along_rows = order.direction == EpilogueOrder::Direction::along_rows;
  const std::int64_t unit = is_along_rows ? order.lanes : tile_rows;
  most_rows =
      std::min(ceil_div(Expr(blocks.tiles * tile_rows), unit).offset() * unit, m.bounds().highest);

  // Panels that a single row takes together are worth less than a thread that would be idle.
  const Expr bundles = floor_div(product.columns, std::int64_t{single_row_panels} * product.width);
  const Expr takes_several =
      min(one_if_less(m, 2), one_if_less(writer.library.threads(), bundles + 1));
  const std::int64_t together = panels_together(writer.kernel, product, order);
  choose_block(blocks, unit,
               together > 1 || product.split > 1
                   ? together
                   : writer.on_host(max(takes_several * single_row_panels,
                                        std::max(order.lanes / product.width, 1))));
  if (order.direction == EpilogueOrder::Direction::none) {
    put_sums_in_result();
    if (!sums_of_short_panel()) return;
  }
  // The epilogue reads whole vectors, and whole squares to transpose.
  const Expr rows_read = is_along_rows ? ceil_div(Expr(most_rows), unit) * unit : most_rows;
  sums = writer.scratch(product.dtype, rows_read * sums_stride + loop::most_lanes * product.split);
}

void GemmTask::put_sums_in_result() {
  const auto place_of = [&](const Expr& row, const Expr& column) {
    const Index index = product_.result_index(batch, unflatten(product_.rows, row), column);
    return writer_.address_of(writer_.kernel.root, writer_.kernel.root_index(index));
  };
  const loop::Buffer corner =
      writer_.builder.alias(product_.dtype, place_of(rows.begin, panels.begin * product_.width));
  result_ = {{corner, 0}, place_of(1, 0).offset - place_of(0, 0).offset};
}

void GemmTask::choose_block(const Blocks& blocks, std::int64_t unit, const Expr& bundle) {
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
  Split tiles = in_blocks(ceil_div(wanted.end - wanted.begin, unit),
                          ceil_div(Expr(blocks.tiles * tile_rows), unit));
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
  const ir::AxisList nesting =
      has_narrow_groups(product_) ? ir::AxisList{1, 2, 0} : ir::AxisList{0, 1, 2};
  const Index task = ir::pick(unflatten(ir::pick(grid, nesting), writer_.task()),
                              ir::inverse_permutation(nesting));
  const Expr first = builder.let(task[1]);
  const Expr second = builder.let(task[2]);
  const auto range = [&](const Split& cut, const Expr& place, const Expr& size, const Range& all) {
    const Expr part = builder.let(place);
    return Range{builder.let(all.begin + cut.start(part) * size),
                 builder.let(min(all.begin + cut.start(part + 1) * size, all.end))};
  };
  count = sym::product(grid);
  batch = position_in(builder, product_.batch, task[0]);
  rows = range(tiles, max(pick(second, first), 0), unit, wanted);
  panels = range(bundles, max(pick(first, second), 0), bundle, {0, all_panels});
}

StridedRows GemmTask::sums_of(const Expr& panel) const {
  StridedRows place = result_.value_or(StridedRows{{sums, 0}, sums_stride});
  place.start.offset = (panel - panels.begin) * product_.width * product_.split;
  return place;
}

std::optional<StridedRows> GemmTask::sums_of_short_panel() const {
  const int lanes = writer_.library.target().lanes(product_.dtype);
  const bool fills_its_vectors = product_.columns.constant() && mod(product_.columns, lanes) == 0;
  if (!result_ || fills_its_vectors) return std::nullopt;
  return StridedRows{{sums, 0}, sums_stride};
}

loop::Address GemmTask::in_batch(const Value& packed, const Expr& offset) const {
  Index index = batch;
  index.resize(packed.rank(), 0);
  const loop::Address start = writer_.address_of(packed, index);
  return {start.buffer, start.offset + offset};
}

}  // namespace plait::schedule::cpu
