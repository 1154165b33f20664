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
constexpr int max_lanes = 16;

class Chooser {
 public:
  Chooser(const Kernel& kernel, const Target& target)
      : kernel_(kernel), lanes_(target.lanes(DType::f32)) {}

  /// The loop of `nest` that is best to vectorize, and its cost for each element.
  [[nodiscard]] std::pair<double, std::size_t> best_loop(const Nest& nest) const {
    std::pair best = {cost(nest.back()), nest.size() - 1};
    for (std::size_t i = nest.size() - 1; i-- > 0;) {
      if (const double other = cost(nest[i]); other < best.first) best = {other, i};
    }
    return best;
  }

  void vectorize(Nest& nest) const {
    const auto chosen = nest.begin() + static_cast<std::ptrdiff_t>(best_loop(nest).second);
    std::rotate(chosen, chosen + 1, nest.end());
    vectorize_last(nest);
  }

  void vectorize_last(Nest& nest) const {
    const Expr extent = nest.back().extent();
    // A reduction waits for its own last step, so it gains from two vectors at a time.
    const bool doubled = !kernel_.steps.empty() && likely(extent) >= 4 * std::int64_t{lanes_};
    nest.back().lanes = lanes_for(extent, doubled ? std::min(2 * lanes_, max_lanes) : lanes_);
  }

 private:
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
    for (Nest& nest : order.domains) chooser.vectorize_last(nest);
    return order;
  }
  const auto size = [](const Domain& domain) { return likely(product(extents_of(domain))); };
  const auto longest = std::ranges::max_element(kernel.domains, {}, size) - kernel.domains.begin();
  if (kernel.steps.empty() ||
      chooser.best_loop(order.rows).first < chooser.best_loop(order.domains[longest]).first) {
    chooser.vectorize(order.rows);
  } else {
    for (Nest& nest : order.domains) chooser.vectorize(nest);
  }
  return order;
}

}  // namespace plait::schedule::cpu
