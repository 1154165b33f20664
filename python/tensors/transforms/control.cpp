// Branches and loops over trees.

#include <plait/control.hpp>
#include <plait/error.hpp>

#include "errors.hpp"
#include "tensors/transforms/tree.hpp"

namespace plait::python {
namespace {

/// A state that is one number could never change as a setting, so it is meant as a tensor.
Tree state_from(nb::handle initial) {
  const bool is_number = PyLong_Check(initial.ptr()) || PyFloat_Check(initial.ptr());
  return is_number ? Tree(nb::cast(require_tensor("the state", initial))) : Tree(initial);
}

Hinted<"T"> run_cond(const Operand& predicate, const Hinted<"Callable[[], T]">& if_true,
                     const Hinted<"Callable[[], T]">& if_false) {
  nb::dict known;
  std::optional<Skeleton> result;
  // The library puts off a branch's mismatch of extents until that branch is taken, so it must see
  // its own exception. If it lets that through, Python's takes over again, with its traceback.
  std::exception_ptr in_library;
  std::exception_ptr in_python;
  const auto result_of = [&](nb::handle branch) {
    try {
      return branch();
    } catch (const nb::python_error& error) {
      in_library = origin_of(error);
      if (!in_library) throw;
      in_python = std::current_exception();
      std::rethrow_exception(in_library);
    }
  };
  const auto flat = [&](nb::handle branch) {
    return [&, branch] {
      const nb::gil_scoped_acquire locked;
      const Tree tree(result_of(branch), result ? &*result : nullptr);
      if (!result) result = tree.skeleton;
      return tree.flat(known);
    };
  };
  const Tensor holds = predicate.to_tensor();
  try {
    const Tensors tensors =
        without_gil([&] { return detail::cond(holds, flat(if_true), flat(if_false), {}); });
    return result.value().rebuild(tensors);
  } catch (const Error&) {
    if (std::current_exception() == in_library) std::rethrow_exception(in_python);
    throw;
  }
}

Hinted<"T"> run_while(const Hinted<"Callable[[T], Operand]">& condition,
                      const Hinted<"Callable[[T], T]">& body, const Hinted<"T">& initial,
                      const std::optional<Size>& bound) {
  nb::dict known;
  const Tree first = state_from(initial);
  const Skeleton& state = first.skeleton;
  const auto holds = [&](const Tensors& tensors) {
    const nb::gil_scoped_acquire locked;
    return require_tensor("while_loop: the condition", condition(state.rebuild(tensors)));
  };
  const auto next = [&](const Tensors& tensors) {
    const nb::gil_scoped_acquire locked;
    return Tree(body(state.rebuild(tensors)), &state).flat(known);
  };
  const detail::FlatTree flat = first.flat(known);
  return state.rebuild(
      without_gil([&] { return detail::while_loop(holds, next, flat, {bound}, {}); }));
}

Hinted<"tuple[T, V]"> run_scan(const Hinted<"Callable[[T, U], tuple[T, V]]">& step,
                               const Hinted<"T">& initial, const Hinted<"U">& xs,
                               const AxisRef& axis, bool reverse) {
  nb::dict known;
  const Tree first = state_from(initial);
  const Tree inputs(xs);
  Skeleton output;
  const auto flat_step = [&](const Tensors& carry, const Tensors& x) {
    const nb::gil_scoped_acquire locked;
    const nb::object pair = step(first.skeleton.rebuild(carry), inputs.skeleton.rebuild(x));
    if (!PyTuple_Check(pair.ptr()) || nb::len(pair) != 2) {
      fail_type("scan: a step must give the pair of its carry and its output, which may be None");
    }
    const Tree y(nb::object{pair[1]});
    output = y.skeleton;
    return std::pair(Tree(nb::object{pair[0]}, &first.skeleton).flat(known), y.flat(known));
  };
  const detail::FlatTree carry = first.flat(known);
  const detail::FlatTree x = inputs.flat(known);
  const auto [last, ys] =
      without_gil([&] { return detail::scan(flat_step, carry, x, axis, {reverse}, {}); });
  return nb::make_tuple(first.skeleton.rebuild(last), output.rebuild(ys));
}

}  // namespace

void define_control_flow(nb::module_& module) {
  module.def("cond", run_cond, "predicate"_a, "if_true"_a, "if_false"_a,
             "`if_true()` if `predicate`, a bool scalar, holds, and otherwise `if_false()`.\n\n"
             "Both are traced, and one runs. They give trees whose tensors have the same dtypes "
             "and axes.");
  module.def(
      "while_loop", run_while, "condition"_a, "body"_a, "initial"_a, nb::kw_only(),
      "bound"_a = nb::none(),
      "Runs `while condition(state): state = body(state)` as one op, and returns the state.\n\n"
      "The state starts as the tree `initial`, in which a number that changes must be a\n"
      "tensor. The loop stops after `bound` steps, whatever its condition. A gradient\n"
      "through the loop needs a `bound`.");
  module.def("scan", run_scan, "step"_a, "initial"_a.none(), "xs"_a, "axis"_a = 0, nb::kw_only(),
             "reverse"_a = false,
             "Loops over `axis` of the tree `xs` as one op, carrying a state from step to step.\n\n"
             "`step(carry, x)` returns the next carry and an output; either may be None. The\n"
             "first carry is `initial`. In `x`, each tensor of `xs` that has the axis is\n"
             "sliced at the current position, and the others are whole. With `reverse`, the\n"
             "loop starts at the end.\n\n"
             "Returns the last carry, and the outputs stacked with `axis` as their first axis.");
}

}  // namespace plait::python
