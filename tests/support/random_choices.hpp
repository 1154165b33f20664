#pragma once

// What the generator of random programs picks from: dtypes, shapes, leaves and earlier values.

#include <algorithm>
#include <array>
#include <functional>
#include <optional>

#include "support/trial.hpp"

namespace plait::test {

/// The first run has the largest value of each size.
inline const std::vector<Sizes> graph_sizes = {{7, 19}, {1, 1}, {4, 16}, {1, 5},
                                               {2, 1},  {0, 3}, {3, 0}};

inline constexpr int leaf_bound = 3;
/// f32 holds every whole number up to here, with room to spare.
inline constexpr double exact_limit = 1 << 22;
inline constexpr std::int64_t most_graph_elements = 3000;
inline constexpr int highest_rank = 5;

struct Bounded {
  ir::Value value;
  /// No element is larger in magnitude.
  double bound = 0;
};

class RandomChoices {
 protected:
  explicit RandomChoices(std::uint64_t seed)
      : random_(seed),
        trial_(seed % 4 == 3 ? TrialBuilder::fixed(graph_sizes.front())
                             : TrialBuilder::symbolic(graph_sizes)) {
    for (std::size_t i = 0; i < graph_sizes.front().size(); ++i) {
      if (const auto symbol = trial_.size(i).symbol()) largest_[*symbol] = graph_sizes.front()[i];
    }
  }

  [[nodiscard]] bool fits(const Bounded& x) const {
    return x.value.rank() <= highest_rank && x.bound <= exact_limit &&
           elements(x.value.shape()) <= most_graph_elements;
  }

  Bounded leaf(DType dtype, const ir::Shape& shape) {
    if (!std::ranges::all_of(shape, [&](const ir::Expr& extent) { return is_given(extent); })) {
      return {broadcast_to(leaf(dtype, {}).value, shape), leaf_bound};
    }
    const Fill fill = integers(-leaf_bound, leaf_bound);
    return {one_in(2) && !values_.empty() ? trial_.weights(dtype, shape, fill)
                                          : trial_.input(dtype, shape, fill),
            leaf_bound};
  }

  /// Usually one of the last few values, so that chains grow long.
  Bounded recent() {
    const int count = static_cast<int>(values_.size());
    return values_[count - 1 - below(one_in(4) ? count : std::min(count, 2))];
  }

  /// Usually an earlier value whose shape `suits`, if there is one, as `dtype`.
  std::optional<Bounded> existing(DType dtype, const std::function<bool(const ir::Shape&)>& suits) {
    std::vector<Bounded> found;
    std::ranges::copy_if(values_, std::back_inserter(found),
                         [&](const Bounded& x) { return suits(x.value.shape()); });
    if (found.empty() || one_in(found.size() == 1 ? 2 : 4)) return std::nullopt;
    const Bounded chosen = one_of(found);
    return Bounded{cast(chosen.value, dtype), chosen.bound};
  }

  DType any_dtype() {
    return one_in(3) ? one_of(std::array{DType::f64, DType::i32, DType::i64}) : DType::f32;
  }

  ir::Expr any_extent() {
    return one_in(3) ? trial_.size(below(2)) : one_of(std::array{1, 2, 3, 4, 6, 8, 13, 16, 33});
  }

  ir::Shape any_shape() {
    for (;;) {
      ir::Shape shape(one_in(8) ? 1 : 2 + below(3));
      for (ir::Expr& extent : shape) extent = any_extent();
      if (elements(shape) <= most_graph_elements / 2) return shape;
    }
  }

  ir::AxisList any_order(int rank) {
    ir::AxisList order = ir::axis_range(0, rank);
    for (int i = 1; i < rank; ++i) std::swap(order[i], order[below(i + 1)]);
    return order;
  }

  /// Whether it follows from the trial's sizes, so that an input may have it.
  [[nodiscard]] bool is_given(const ir::Expr& extent) const {
    std::set<ir::Symbol> symbols;
    collect_symbols(extent, symbols);
    return std::ranges::all_of(symbols, [&](const ir::Symbol& symbol) {
      return trial_.size(0) == symbol || trial_.size(1) == symbol;
    });
  }

  /// The most in any run.
  [[nodiscard]] std::int64_t elements(const ir::Shape& shape) const {
    std::int64_t count = 1;
    for (const ir::Expr& extent : shape)
      count *= std::max<std::int64_t>(evaluate(extent, largest_), 1);
    return count;
  }

  template <class Items>
  typename Items::value_type one_of(const Items& items) {
    return items[random_() % items.size()];
  }
  int below(int end) { return static_cast<int>(random_() % end); }
  bool one_in(int count) { return below(count) == 0; }

  Random random_;
  TrialBuilder trial_;
  sym::Values largest_;
  std::vector<Bounded> values_;
};

}  // namespace plait::test
