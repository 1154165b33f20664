#include "schedule/cpu/gemm/task/epilogue_order.hpp"

#include <algorithm>

#include "base/memory.hpp"
#include "ir/packed/rounded_blocks.hpp"
#include "schedule/emit/nest.hpp"

namespace plait::schedule::cpu {
namespace {

using Direction = EpilogueOrder::Direction;

/// More would spill registers, and take longer to compile.
constexpr int most_epilogue_lanes = 32;
/// With a longer K the sums are added to more than once, which is faster in scratch memory.
constexpr std::int64_t most_depth_without_epilogue = 256;
/// A task takes all the phases of its columns, and more would not stay in cache.
constexpr std::int64_t most_interleaved_columns = 1024;

// Costs are in instructions for a vector, or for each of its lanes.

constexpr double cost_of_transposing = 4;
constexpr double cost_of_a_mask = 2;
constexpr double cost_of_a_near_lane = 1;
/// In a cache line of its own.
constexpr double cost_of_a_far_lane = 3;
/// With a division of its own.
constexpr double cost_of_an_irregular_lane = 5;

class OrderChooser {
 public:
  OrderChooser(KernelWriter& writer, const Product& product)
      : writer_(writer),
        product_(product),
        native_lanes_(writer.library.target().lanes(product.dtype)),
        batch_(fresh_index(product.batch)),
        lines_(product.rows, [&](const Index& row) { return offsets_at(row, column_); }) {}

  [[nodiscard]] EpilogueOrder choose() const {
    EpilogueOrder best = {Direction::along_columns, lanes_along_columns(), lines_};
    if (can_do_without()) return {Direction::none, native_lanes_, lines_};
    if (ir::Rounding::of(*writer_.kernel.root.node) || lines_.length() == 1) return best;
    for (const EpilogueOrder& other : orders_along_rows()) {
      if (cost(other) < cost(best)) best = other;
    }
    return best;
  }

 private:
  /// Of all that the epilogue touches for one sum. The first is the root's.
  [[nodiscard]] std::vector<Expr> offsets_at(const Index& row, const Expr& column) const {
    const Kernel& kernel = writer_.kernel;
    const Index index = kernel.root_index(product_.result_index(batch_, row, column));
    sym::Substitution positions;
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      if (const auto symbol = kernel.index[axis].symbol()) positions.emplace(*symbol, index[axis]);
    }
    // The root may be part of a concat, which the kernel's own offsets do not show.
    return ir::joined({writer_.locate(kernel.root, index).offset()},
                      substitute(kernel.offsets, positions));
  }

  [[nodiscard]] bool can_do_without() const {
    const Kernel& kernel = writer_.kernel;
    const Expr root = offsets_at(fresh_index(product_.rows), column_).front();
    const bool has_direct_panels =
        mod(product_.columns, native_lanes_) == 0 ||
        (product_.columns.constant() ? product_.columns.offset() > product_.width
                                     : product_.form == ir::PanelForm::in_place);
    return without_reshapes(kernel.root) == product_.value && kernel.outputs.size() == 1 &&
           (product_.form == ir::PanelForm::plain || product_.form == ir::PanelForm::in_place) &&
           has_direct_panels && stride_of(root, column_) == Expr(1) &&
           lines_.length() == product(product_.rows) && is_even_along_rows() &&
           prove_less_equal(product(product_.depth), most_depth_without_epilogue);
  }

  [[nodiscard]] bool is_even_along_rows() const {
    const Symbol position = Symbol::index("position", lines_.length());
    const Index row = lines_.row_at(lines_.some_line(), position);
    return stride_of(offsets_at(row, column_).front(), position).has_value();
  }

  /// Several vectors at a time hide each other's latency. Requantizing is the longest chain.
  [[nodiscard]] int lanes_along_columns() const {
    int lanes = std::min(native_lanes_ * (product_.has_dots() ? 4 : 2), most_epilogue_lanes);
    while (lanes > native_lanes_ && mod(product_.columns, lanes) != 0) lanes /= 2;
    return ir::Rounding::of(*writer_.kernel.root.node) ? lanes : lanes_for(product_.columns, lanes);
  }

  [[nodiscard]] std::vector<EpilogueOrder> orders_along_rows() const {
    std::vector<EpilogueOrder> orders = {{Direction::along_rows, native_lanes_, lines_}};
    const auto root_at = [&](std::int64_t position, std::int64_t column) {
      return offsets_at(lines_.row_at(line_, position), column).front();
    };
    const std::int64_t phases = (root_at(1, 0) - root_at(0, 0)).constant().value_or(0);
    const std::int64_t columns = product_.columns.constant().value_or(0);
    if (phases < 2 || phases > native_lanes_ / 2 || native_lanes_ % phases != 0) return orders;
    for (std::int64_t size = phases; size <= std::min(columns, most_interleaved_columns);
         size += phases) {
      if (columns % size == 0 && root_at(0, size / phases) - root_at(0, 0) == 1) {
        orders.push_back({Direction::along_rows, native_lanes_, lines_, phases, size / phases});
      }
    }
    return orders;
  }

  /// For each sum.
  [[nodiscard]] double cost(const EpilogueOrder& order) const {
    const bool is_along_rows = order.direction == Direction::along_rows;
    const int lanes = std::min(order.lanes, native_lanes_);
    const Expr extent = is_along_rows ? lines_.length() * order.phases : product_.columns;
    const Symbol lane = Symbol::index("lane", lanes);
    const Expr position = Symbol::index("vector", max(floor_div(extent, lanes), 1)) * lanes + lane;
    const Symbol number = Symbol::index("number", floor_div(product_.columns, order.phases));
    const std::vector<Expr> offsets =
        is_along_rows ? offsets_at(lines_.row_at(line_, floor_div(position, order.phases)),
                                   order.column_at(number, mod(position, order.phases)))
                      : offsets_at(fresh_index(product_.rows), position);

    double total = static_cast<double>(writer_.kernel.nodes.size()) +
                   (is_along_rows ? cost_of_transposing : 0);
    for (const Expr& offset : offsets) total += cost_of_access(stride_of(offset, lane), lanes);
    // An extent that is only likely to be small must not decide much: it may be huge.
    const std::int64_t count =
        extent.constant().value_or(std::max<std::int64_t>(likely(extent), lanes));
    const std::int64_t whole = count / lanes;
    const double vectors = static_cast<double>(whole) + (count % lanes == 0 ? 0 : cost_of_a_mask);
    return total * vectors / static_cast<double>(std::max<std::int64_t>(count, 1));
  }

  [[nodiscard]] double cost_of_access(const std::optional<Expr>& stride, int lanes) const {
    if (is_dense(stride)) return 1;
    if (!stride) return lanes * cost_of_an_irregular_lane;
    const auto line = static_cast<std::int64_t>(buffer_alignment / byte_size(product_.dtype));
    return lanes * (prove_less(*stride, line) ? cost_of_a_near_lane : cost_of_a_far_lane);
  }

  KernelWriter& writer_;
  const Product& product_;
  int native_lanes_;
  Index batch_;
  Symbol column_ = Symbol::index("column", product_.columns);
  RowLines lines_;
  Index line_ = lines_.some_line();
};

}  // namespace

Expr EpilogueOrder::column_at(const Expr& number, const Expr& phase) const {
  return (floor_div(number, phase_distance) * phases + phase) * phase_distance +
         mod(number, phase_distance);
}

EpilogueOrder choose_epilogue_order(KernelWriter& writer, const Product& product) {
  return OrderChooser(writer, product).choose();
}

}  // namespace plait::schedule::cpu
