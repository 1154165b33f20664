#pragma once

// Branches and loops over trees of tensors. Each traces its functions, which may capture any
// tensor, and becomes part of the program. The work that a function records runs only when that
// function does; its tensors cannot be read, and must not outlive it. docs/reference/control.md has
// the rules.

#include <plait/axis.hpp>
#include <plait/export.hpp>
#include <plait/tensor.hpp>
#include <plait/tracing.hpp>
#include <plait/tree.hpp>

#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait {

struct WhileOptions {
  /// The loop stops after this many steps, whatever its condition. A gradient needs one.
  std::optional<Size> bound = std::nullopt;
};

struct ScanOptions {
  /// Goes from the last position to the first. Each output stays at the position of its input.
  bool reverse = false;
};

namespace detail {

/// A tree, less its type.
struct FlatTree {
  template <class Tree>
  static FlatTree of(const Tree& tree) {
    Leaves leaves(true);
    leaves.add(tree);
    return {leaves.named_tensors(), leaves.structure(), leaves.left_out()};
  }

  NamedTensors tensors;
  std::string structure;
  std::vector<LeftOut> left_out;
};

using FlatBranch = std::function<FlatTree()>;
using FlatCondition = std::function<Tensor(const Tensors&)>;
using FlatBody = std::function<FlatTree(const Tensors&)>;
using FlatStep = std::function<std::pair<FlatTree, FlatTree>(const Tensors&, const Tensors&)>;

PLAIT_API Tensors cond(const Tensor& predicate, const FlatBranch& if_true,
                       const FlatBranch& if_false, Where where);
PLAIT_API Tensors while_loop(const FlatCondition& condition, const FlatBody& body,
                             const FlatTree& initial, const WhileOptions& options, Where where);
PLAIT_API std::pair<Tensors, Tensors> scan(const FlatStep& step, const FlatTree& initial,
                                           const FlatTree& xs, const AxisRef& axis,
                                           const ScanOptions& options, Where where);

}  // namespace detail

/// `if_true()` if `predicate`, a bool scalar, holds, and otherwise `if_false()`. The two give trees
/// whose tensors have the same dtypes and axes, but may differ in their extents.
template <class IfTrue, class IfFalse>
auto cond(const Tensor& predicate, const IfTrue& if_true, const IfFalse& if_false,
          Where where = Where::current()) {
  std::optional<std::decay_t<decltype(if_true())>> result;
  const auto flat = [&](const auto& branch) {
    return [&] { return detail::FlatTree::of(result.emplace(branch())); };
  };
  detail::Tensors tensors = detail::cond(predicate, flat(if_true), flat(if_false), where);
  return unflatten(std::move(result).value(), std::move(tensors));
}

/// The state after `while (condition(state)) state = body(state)`. The condition is a bool scalar.
/// The state's tensors keep their dtypes and axes, but their extents may change.
template <class Condition, class Body, class State>
State while_loop(const Condition& condition, const Body& body, const State& initial,
                 const WhileOptions& options = {}, Where where = Where::current()) {
  const auto holds = [&](const detail::Tensors& state) -> Tensor {
    return condition(unflatten(initial, state));
  };
  const auto next = [&](const detail::Tensors& state) {
    return detail::FlatTree::of<State>(body(unflatten(initial, state)));
  };
  return unflatten(initial,
                   detail::while_loop(holds, next, detail::FlatTree::of(initial), options, where));
}

/// Runs `step(carry, x)`, which gives the pair of the next carry and an output, for each position
/// of `axis`. `x` has the tensors of `xs` that have the axis without it, and the others whole.
/// Gives the pair of the last carry and the outputs, which get `axis` as their first.
template <class Step, class Carry, class Xs>
auto scan(const Step& step, const Carry& initial, const Xs& xs, const AxisRef& axis,
          const ScanOptions& options = {}, Where where = Where::current()) {
  using Pair = std::decay_t<std::invoke_result_t<const Step&, Carry, Xs>>;
  static_assert(std::tuple_size_v<Pair> == 2, "a step gives the pair of its carry and its output");
  std::optional<std::decay_t<std::tuple_element_t<1, Pair>>> output;
  const auto flat_step = [&](const detail::Tensors& carry, const detail::Tensors& x) {
    const auto [next, y] = step(unflatten(initial, carry), unflatten(xs, x));
    return std::pair(detail::FlatTree::of<Carry>(next), detail::FlatTree::of(output.emplace(y)));
  };
  auto [last, ys] = detail::scan(flat_step, detail::FlatTree::of(initial), detail::FlatTree::of(xs),
                                 axis, options, where);
  return std::pair(unflatten(initial, std::move(last)),
                   unflatten(std::move(output).value(), std::move(ys)));
}

}  // namespace plait
