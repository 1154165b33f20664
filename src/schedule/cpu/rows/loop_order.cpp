#include "schedule/cpu/rows/loop_order.hpp"

#include <algorithm>

#include "ir/packed/rounded_blocks.hpp"
#include "schedule/cpu/rows/vector_costs.hpp"
#include "schedule/emit/loops.hpp"
#include "schedule/fusion/rows.hpp"

namespace plait::schedule::cpu {
namespace {

/// More lanes are only for dense accesses along a known extent: with a mask they cost too much.
constexpr int modest_lanes = 16;
/// With fewer steps of more lanes, a masked tail would be much of a row, and across rows there
/// would be too few tasks.
constexpr std::int64_t least_wide_steps = 8;
/// A loop that takes several vectors at a time needs about this many registers for each.
constexpr int registers_per_vector = 8;
/// Longer rows fill enough of their vectors to be reduced where they lie.
constexpr std::int64_t longest_transposed_row = 31;
constexpr std::int64_t least_transposed_rows = 32;
/// Combining the lanes of a vector, in the units of `VectorCosts`.
constexpr double lane_reduction_cost = 8;

/// A reduction waits for its own last step, so it gains from several independent sums.
void vectorize_last(const KernelWriter& writer, Nest& nest, bool is_across_rows) {
  const Target& target = writer.library.target();
  const int native = target.lanes(DType::f32);
  Loop& loop = nest.back();
  const auto most_lanes = [&] {
    if (writer.kernel.steps.empty()) return native;
    const std::int64_t known_extent = loop.extent().constant().value_or(0);
    const int most = target.vector_registers / registers_per_vector * native;
    for (int lanes = most; lanes > modest_lanes; lanes /= 2) {
      const bool may_be_few = !is_across_rows && known_extent % lanes == 0;
      if (known_extent >= (may_be_few ? 1 : least_wide_steps) * lanes &&
          std::ranges::all_of(lane_strides(loop, lanes, writer.kernel.offsets), is_dense)) {
        return lanes;
      }
    }
    const bool is_doubled = likely(loop.extent()) >= 4 * std::int64_t{native};
    return is_doubled ? std::min(2 * native, modest_lanes) : native;
  };
  loop.lanes = lanes_for(loop.extent(), most_lanes());
}

/// Whether `row`, the only loop of all the kernel's passes, is short enough for a tile.
bool may_transpose(const Kernel& kernel, const Nest& row) {
  const auto has_axes = [](const Domain& domain) { return !domain.empty(); };
  return row.size() == 1 && std::ranges::count_if(kernel.domains, has_axes) == 1 &&
         row.front().extent().bounds().highest <= longest_transposed_row &&
         may_well_reach(product(extents_of(kernel.rows)), least_transposed_rows);
}

}  // namespace

LoopOrder choose_loops(const KernelWriter& writer, const std::vector<Stream>& streams) {
  const Kernel& kernel = writer.kernel;
  LoopOrder order = {.rows = merge_axes(kernel.rows, kernel.offsets)};
  for (const Domain& domain : kernel.domains) {
    order.domains.push_back(merge_axes(domain, kernel.offsets));
  }
  if (ir::Rounding::of(*kernel.root.node)) {
    // The innermost loop fills the stage with one row of blocks.
    const Domain& own = kernel.domains.front();
    order.domains.front() = merge_axes(ir::first_of(own, own.size() - 1), kernel.offsets);
    order.domains.front().push_back({{own.back()}});
    for (Nest& nest : order.domains) vectorize_last(writer, nest, false);
    return order;
  }

  const VectorCosts costs(writer, streams, kernel.offsets);
  const auto size = [](const Domain& domain) { return likely(product(extents_of(domain))); };
  const auto longest = std::ranges::max_element(kernel.domains, {}, size);
  const Nest& row = order.domains[longest - kernel.domains.begin()];
  const auto is_reduction = [](const RowStep& step) { return step.domain.has_value(); };
  const double cost_along =
      costs.best_loop(row).cost +
      lane_reduction_cost * static_cast<double>(std::ranges::count_if(kernel.steps, is_reduction)) /
          static_cast<double>(std::max<std::int64_t>(size(*longest), 1));

  VectorCosts::Choice across = costs.best_loop(order.rows);
  if (may_transpose(kernel, row)) {
    const VectorCosts::Choice tiled = costs.best_loop(order.rows, &row.front());
    if (tiled.cost < std::min(across.cost, cost_along)) {
      across = tiled;
      order.transposed = row.front();
    }
  }
  if (across.cost < cost_along) {
    move_inward(order.rows, across.loop);
    vectorize_last(writer, order.rows, true);
    return order;
  }
  for (Nest& nest : order.domains) {
    move_inward(nest, costs.best_loop(nest).loop);
    vectorize_last(writer, nest, false);
  }
  return order;
}

}  // namespace plait::schedule::cpu
