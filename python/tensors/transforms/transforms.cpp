// Derivatives, `vmap`, custom rules and places. Those whose names start with "_" take a function
// with its arguments; python/plait/_transforms.py makes functions of functions from them.

#include <plait/checkpoint.hpp>
#include <plait/ops.hpp>
#include <plait/transforms.hpp>

#include "tensors/options.hpp"
#include "tensors/transforms/call.hpp"

namespace plait::python {
namespace {

using AnyFunction = Hinted<"Callable[..., Any]">;
using Anything = Hinted<"Any">;

/// A function of one tree, with respect to which it is differentiated.
class UnaryCall final : public TreeCall {
 public:
  UnaryCall(const char* transform, nb::handle f, nb::handle x) : TreeCall(f, nb::make_tuple(x)) {
    if (values_.tensors.empty()) {
      fail_type(std::string(transform) + ": the argument, a " + class_name(x) +
                ", holds no tensor; make one with asarray(), or a tree with a dataclass");
    }
    input.nodes.assign(values_.skeleton.nodes.begin() + 1, values_.skeleton.nodes.end());
  }

  Skeleton input;
};

/// A float would come back unchanged, and be taken for its gradient. Only in a dataclass is it
/// plainly a setting, such as an epsilon.
void refuse_loose_floats(const char* transform, const Skeleton& tree) {
  // The nodes that the outermost dataclass has yet to show.
  std::size_t within = 0;
  for (const Skeleton::Node& node : tree.nodes) {
    if (within > 0) {
      within = within - 1 + node.children;
    } else if (node.kind == Skeleton::Kind::dataclass) {
      within = node.children;
    } else if (node.kind == Skeleton::Kind::setting && PyFloat_Check(node.value.ptr())) {
      fail_type(std::string(transform) + ": the argument holds the float " +
                nb::str(node.value).c_str() +
                ", which has no gradient; make it a tensor with asarray(), or pass it apart");
    }
  }
}

Hinted<"tuple[Any, Any]"> run_value_and_grad(const AnyFunction& f, const Anything& x) {
  UnaryCall call("grad", f, x);
  refuse_loose_floats("grad", call.input);
  const auto [values, gradients] = without_gil([&] { return detail::value_and_grad(call, {}); });
  return nb::make_tuple(call.result_skeleton().rebuild(values), call.input.rebuild(gradients));
}

Hinted<"tuple[U, U]"> run_jvp(const Hinted<"Callable[[T], U]">& f, const Hinted<"T">& x,
                              const Hinted<"T">& tangent) {
  UnaryCall call("jvp", f, x);
  const Tensors seeds = flatten_like(call.input, tangent);
  const auto [values, tangents] = without_gil([&] { return detail::jvp(call, seeds, {}); });
  const Skeleton& output = call.result_skeleton();
  return nb::make_tuple(output.rebuild(values), output.rebuild(tangents));
}

Hinted<"tuple[U, Callable[[U], T]]"> run_vjp(const Hinted<"Callable[[T], U]">& f,
                                             const Hinted<"T">& x) {
  UnaryCall call("vjp", f, x);
  refuse_loose_floats("vjp", call.input);
  const detail::Pullback pullback = without_gil([&] { return detail::Pullback(call, {}); });
  auto pull_back = [pullback, input = call.input,
                    output = call.result_skeleton()](const Anything& cotangent) {
    const Tensors seeds = flatten_like(output, cotangent);
    return input.rebuild(without_gil([&] { return pullback(seeds); }));
  };
  return nb::make_tuple(call.result_skeleton().rebuild(pullback.values()),
                        nb::cpp_function(std::move(pull_back), "cotangent"_a));
}

Anything run_custom(const AnyFunction& f, const AnyFunction& rule, const Anything& x,
                    bool is_forward) {
  UnaryCall call(is_forward ? "custom_jvp" : "custom_vjp", f, x);
  const auto flat_rule = [&](const Tensors& xs, const Tensors& ys, const Tensors& changes) {
    const nb::gil_scoped_acquire locked;
    const Skeleton& output = call.result_skeleton();
    const nb::object given = (is_forward ? call.input : output).rebuild(changes);
    return flatten_like(is_forward ? output : call.input,
                        rule(call.input.rebuild(xs), output.rebuild(ys), given));
  };
  const auto custom = is_forward ? detail::custom_jvp : detail::custom_vjp;
  const Tensors results =
      without_gil([&] { return custom(call, detail::FlatRule(flat_rule), {}); });
  return call.result_skeleton().rebuild(results);
}

/// The library maps over a name. So positional tensors get names on their way in and out.
class PositionalMap final : public TreeCall {
 public:
  static constexpr Axis mapped{"mapped axis"};

  PositionalMap(nb::handle f, nb::handle values, int position) : TreeCall(f, values) {
    // Of the first tensor whose mapped extent is a number.
    std::optional<Shape> first;
    for (Tensor& x : values_.tensors) {
      was_positional_.push_back(x.axes().empty() && x.rank() > 0);
      if (!was_positional_.back()) continue;
      if (position < -x.rank() || position >= x.rank()) {
        fail("vmap: there is no axis " + std::to_string(position) + " in " + to_string(x.shape()));
      }
      if (!extent_at(x.shape(), position).is_dynamic()) {
        if (!first) first = x.shape();
        require_same_extent(*first, x.shape(), position);
      }
      std::vector<Axis> names = numbered_axes(x);
      names[(position + x.rank()) % x.rank()] = mapped;
      x = named(x, names);
    }
    if (std::ranges::count(was_positional_, true) == 0) {
      fail("vmap: no argument has an axis " + std::to_string(position) +
           "; for named tensors, pass the name of the axis to map");
    }
  }

  Tensors invoke(Tensors tensors) override {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (was_positional_[i]) tensors[i] = without_names(tensors[i]);
    }
    Tensors results = TreeCall::invoke(std::move(tensors));
    for (Tensor& y : results) {
      if (!y.axes().empty()) {
        fail("vmap: the result " + to_string(y.shape()) + " is named, so the axis must be too");
      }
      y = named(y, numbered_axes(y));
    }
    return results;
  }

  static Tensor without_names(const Tensor& x) { return positional(x, x.axes()); }

 private:
  static Size extent_at(const Shape& shape, int position) {
    return shape[(position + std::ssize(shape)) % std::ssize(shape)].extent;
  }

  static void require_same_extent(const Shape& a, const Shape& b, int position) {
    if (extent_at(a, position).value() == extent_at(b, position).value()) return;
    fail("vmap: axis " + std::to_string(position) + " differs between " + to_string(a) + " and " +
         to_string(b) + "; every positional argument is mapped, so let the function capture " +
         "tensors that it needs whole, such as parameters");
  }

  static std::vector<Axis> numbered_axes(const Tensor& x) {
    std::vector<Axis> names;
    names.reserve(x.rank());
    for (int i = 0; i < x.rank(); ++i) names.emplace_back(std::to_string(i));
    return names;
  }

  std::vector<bool> was_positional_;
};

Anything run_vmap(const AnyFunction& f, const AxisRef& axis, const nb::args& values,
                  const nb::kwargs& keywords) {
  if (axis.axis) {
    TreeCall call(f, all_arguments(values, keywords));
    const Tensors results = without_gil([&] { return detail::vmap(call, *axis.axis, {}); });
    return call.result_skeleton().rebuild(results);
  }
  PositionalMap call(f, all_arguments(values, keywords), axis.position);
  Tensors results = without_gil([&] { return detail::vmap(call, PositionalMap::mapped, {}); });
  for (Tensor& y : results) y = PositionalMap::without_names(y);
  return call.result_skeleton().rebuild(results);
}

Anything run_checkpoint(const AnyFunction& f, const nb::args& values, const nb::kwargs& keywords) {
  TreeCall call(f, all_arguments(values, keywords));
  const Tensors results = without_gil([&] { return detail::checkpoint(call, {}); });
  return call.result_skeleton().rebuild(results);
}

Anything run_at(const AnyFunction& f, const std::string& device, int index, const nb::args& values,
                const nb::kwargs& keywords) {
  TreeCall call(f, all_arguments(values, keywords));
  const Place place = {device_named(device), index};
  const Tensors results = without_gil([&] { return detail::call_at(call, place, {}); });
  return call.result_skeleton().rebuild(results);
}

Hinted<"T"> gradients_of(const Tensor& loss, const Hinted<"T">& variables) {
  const Tree tree(variables);
  refuse_loose_floats("gradients", tree.skeleton);
  return tree.skeleton.rebuild(without_gil([&] { return gradients(loss, tree.tensors); }));
}

}  // namespace

void define_transforms(nb::module_& module) {
  module.def("jvp", run_jvp, "f"_a, "x"_a, "tangent"_a,
             "Forward mode: returns `f(x)` and its derivative in the direction `tangent`.\n\n"
             "`x` is a tree of tensors, and `tangent` is a tree like it.");
  module.def("vjp", run_vjp, "f"_a, "x"_a,
             "Reverse mode: returns `f(x)` and a pullback function.\n\n"
             "The pullback takes a cotangent, which is a tree like `f(x)`, and returns the\n"
             "gradient with respect to `x`.");
  module.def(
      "gradients", gradients_of, "loss"_a, "variables"_a,
      "The gradient of an already built scalar `loss` with respect to the tree `variables`.\n\n"
      "It goes back through the history that lazy tensors keep. To differentiate a\n"
      "function, use `grad`.");
  module.def("_value_and_grad", run_value_and_grad);
  module.def("_custom", run_custom);
  module.def("_vmap", run_vmap);
  module.def("_checkpoint", run_checkpoint);
  module.def("_on", run_at);
}

}  // namespace plait::python
