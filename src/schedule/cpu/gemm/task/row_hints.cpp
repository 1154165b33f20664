#include "schedule/cpu/gemm/task/row_hints.hpp"

#include <algorithm>
#include <utility>

#include "schedule/cpu/gemm/task/left_operand.hpp"

namespace plait::schedule::cpu {
namespace {

/// What a core can count on of the level 3 cache.
constexpr std::int64_t level2s_in_level3 = 8;

/// As the kernels of a training step do, for its backward pass.
bool stores_on_the_way(const Kernel& kernel) {
  return std::ranges::any_of(kernel.outputs,
                             [&](const Element& x) { return x.value.node != kernel.root.node; });
}

}  // namespace

RowHints::RowHints(KernelWriter& writer, const Product& product, const GemmTask& task,
                   Index first_row)
    : writer_(writer),
      product_(product),
      task_(task),
      width_(product.width * product.split),
      row_(std::move(first_row)),
      next_row_(row_) {
  std::size_t moving = row_.size() - 1;
  while (product.rows[moving] == 1) --moving;
  next_row_[moving] = row_[moving] + 1;
}

std::vector<RowHint> RowHints::of_epilogue(const Expr& panel, const EpilogueOrder& order) const {
  const bool is_transposed = order.direction == EpilogueOrder::Direction::along_rows;
  // So few columns are streams that the CPU follows by itself.
  if (is_transposed && product_.split > 1) return {};
  const auto touched = [&](const Index& row, int column) {
    return writer_.streamed_by_epilogue(
        product_.result_index(task_.batch, row, panel * product_.width + column));
  };
  const std::vector<loop::Address> starts = touched(row_, 0);
  const std::vector<loop::Address> below = touched(next_row_, 0);
  const std::vector<loop::Address> next = is_transposed ? touched(row_, 1) : below;
  std::vector<RowHint> hints;
  // The root comes first. If it is codes, it has the fewest lines.
  const std::size_t room = most_row_hints - (stores_on_the_way(writer_.kernel) ? 0 : 1);
  const bool skips_root =
      starts.size() > room && room == most_row_hints && writer_.kernel.root.dtype() == DType::i16;
  for (std::size_t i = skips_root ? 1 : 0; i < starts.size() && hints.size() < room; ++i) {
    const Expr& start = starts[i].offset;
    hints.push_back({starts[i], next[i].offset - start, (below[i].offset - start) * width_});
  }
  return hints;
}

RowHint RowHints::of_next_task(const Expr& panel) const {
  const auto [buffer, start] = left_address(writer_, product_, task_.batch, row_);
  const Expr stride = left_address(writer_, product_, task_.batch, next_row_).offset - start;
  const Expr ahead = stride * task_.row_count() + (panel - task_.panels.begin) * width_;
  return {{buffer, start + ahead}, stride, stride * width_};
}

Expr lines_to_prefetch(const Kernel& kernel, const Product& product, const Target& target) {
  const std::int64_t cached = (stores_on_the_way(kernel) ? 1 : level2s_in_level3) *
                              target.level2_bytes /
                              static_cast<std::int64_t>(byte_size(product.dtype));
  const Expr is_large = min(floor_div(product.value.type().elements(), cached), 1);
  return is_large * ceil_div(Expr(product.width), elements_in_a_line(product.dtype));
}

}  // namespace plait::schedule::cpu
