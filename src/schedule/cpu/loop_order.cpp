#include "schedule/cpu/loop_order.hpp"

#include <algorithm>

#include "ir/packed/rounded_blocks.hpp"
#include "schedule/cpu/tasks.hpp"
#include "schedule/fusion/rows.hpp"

namespace plait::schedule::cpu {
namespace {

/// An access that takes a division for each lane, in plain scalar accesses for each lane.
constexpr double irregular_cost = 4;
/// What a mask adds to a vector's cost.
constexpr double partial_vector_cost = 2;
/// More lanes are only for dense accesses along a known extent: with a mask they cost too much.
constexpr int modest_lanes = 16;
/// With fewer steps of more lanes, a masked tail would be much of a row, and across rows there
/// would be too few tasks.
constexpr std::int64_t least_wide_steps = 8;
/// A loop that takes several vectors at a time needs about this many registers for each.
constexpr int registers_per_vector = 8;

class Chooser {
 public:
  Chooser(const Kernel& kernel, const Target& target)
      : kernel_(kernel),
        lanes_(target.lanes(DType::f32)),
        most_vectors_(target.vector_registers / registers_per_vector) {}

  /// The loop of `nest` that is best to vectorize, and its cost for each element.
  [[nodiscard]] std::pair<double, std::size_t> best_loop(const Nest& nest) const {
    std::pair best = {cost(nest.back()), nest.size() - 1};
    for (std::size_t i = nest.size() - 1; i-- > 0;) {
      if (const double other = cost(nest[i]); other < best.first) best = {other, i};
    }
    return best;
  }

  void vectorize(Nest& nest, bool is_across_rows) const {
    const auto chosen = nest.begin() + static_cast<std::ptrdiff_t>(best_loop(nest).second);
    std::rotate(chosen, chosen + 1, nest.end());
    vectorize_last(nest, is_across_rows);
  }

  void vectorize_last(Nest& nest, bool is_across_rows) const {
    nest.back().lanes = lanes_for(nest.back().extent(), lanes_of(nest.back(), is_across_rows));
  }

 private:
  /// A reduction waits for its own last step, so it gains from several independent sums.
  [[nodiscard]] int lanes_of(const Loop& loop, bool is_across_rows) const {
    if (kernel_.steps.empty()) return lanes_;
    const std::int64_t known_extent = loop.extent().constant().value_or(0);
    for (int lanes = most_vectors_ * lanes_; lanes > modest_lanes; lanes /= 2) {
      const bool may_be_few = !is_across_rows && known_extent % lanes == 0;
      if (known_extent >= (may_be_few ? 1 : least_wide_steps) * lanes &&
          std::ranges::all_of(lane_strides(loop, lanes, kernel_.offsets), is_dense)) {
        return lanes;
      }
    }
    const bool is_doubled = likely(loop.extent()) >= 4 * std::int64_t{lanes_};
    return is_doubled ? std::min(2 * lanes_, modest_lanes) : lanes_;
  }

  [[nodiscard]] double cost(const Loop& loop) const {
    const int lanes = lanes_for(loop.extent(), lanes_);
    auto total = static_cast<double>(kernel_.nodes.size());
    for (const std::optional<Expr>& stride : lane_strides(loop, lanes, kernel_.offsets)) {
      total += is_dense(stride) ? 1 : lanes * (stride ? 1 : irregular_cost);
    }
    // An extent that is only likely to be small must not decide much: it may be huge.
    const std::int64_t extent =
        loop.extent().constant().value_or(std::max<std::int64_t>(likely(loop.extent()), lanes));
    const std::int64_t whole = extent / lanes;
    const double vectors =
        static_cast<double>(whole) + (extent % lanes == 0 ? 0 : partial_vector_cost);
    return total * vectors / static_cast<double>(std::max<std::int64_t>(extent, 1));
  }

  const Kernel& kernel_;
  int lanes_;
  int most_vectors_;
};

}  // namespace

LoopOrder choose_loops(const Kernel& kernel, const Target& target) {
  LoopOrder order = {.rows = merge_axes(kernel.rows, kernel.offsets)};
  for (const Domain& domain : kernel.domains) {
    order.domains.push_back(merge_axes(domain, kernel.offsets));
  }

  const Chooser chooser(kernel, target);
  if (ir::Rounding::of(*kernel.root.node)) {
    // The innermost loop fills the stage with one row of blocks.
    const Domain& own = kernel.domains.front();
    order.domains.front() = merge_axes(ir::first_of(own, own.size() - 1), kernel.offsets);
    order.domains.front().push_back({{own.back()}});
    for (Nest& nest : order.domains) chooser.vectorize_last(nest, false);
    return order;
  }
  const auto size = [](const Domain& domain) { return likely(product(extents_of(domain))); };
  const auto longest = std::ranges::max_element(kernel.domains, {}, size) - kernel.domains.begin();
  if (kernel.steps.empty() ||
      chooser.best_loop(order.rows).first < chooser.best_loop(order.domains[longest]).first) {
    chooser.vectorize(order.rows, true);
  } else {
    for (Nest& nest : order.domains) chooser.vectorize(nest, false);
  }
  return order;
}

}  // namespace plait::schedule::cpu
