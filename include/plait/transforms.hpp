#pragma once

// Transforms of functions over trees of tensors. Each runs the function on traced stand-ins for its
// arguments, which cannot be read and must not outlive the call. They nest in any order.

#include <plait/axis.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>
#include <plait/tensor.hpp>
#include <plait/tracing.hpp>
#include <plait/tree.hpp>

#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait {

struct JitOptions {
  /// The axes whose extents may change from call to call without a new compilation.
  std::vector<Axis> dynamic = {};
};

/// `f` as one compiled program, which a call runs at once. It is traced once for each signature:
/// the settings among the arguments, and their tensors' dtypes, names and static extents. The
/// tensors that `f` captures are frozen at that time. The last 256 signatures are kept.
///
/// A tensor in an rvalue argument gives its memory to the result at the same position in the order
/// of `flatten`, if the two have one type and nothing else holds it:
/// `state = step(std::move(state), x)` allocates no new state.
template <class F>
auto jit(F f, JitOptions options = {}, Where where = Where::current()) {
  return [f = std::move(f), cache = detail::JitCache(std::move(options.dynamic),
                                                     where)]<class... Args>(Args&&... arguments) {
    detail::Call call(f, arguments...);
    return call.rebuild(cache.run(call, {detail::is_expiring<Args>...}));
  };
}

/// `f(x)`, and its derivative in the direction of `tangent`, which is a tree like `x`.
template <class F, class Tree>
auto jvp(const F& f, const Tree& x, const Tree& tangent, Where where = Where::current()) {
  detail::Call call(f, x);
  auto [values, tangents] = detail::jvp(call, detail::flatten_like(x, tangent), where);
  return std::pair(call.rebuild(std::move(values)), call.rebuild(std::move(tangents)));
}

/// `f(x)`, and a function that takes a cotangent like it to the gradient with respect to `x`.
template <class F, class Tree>
auto vjp(const F& f, const Tree& x, Where where = Where::current()) {
  detail::Call call(f, x);
  const detail::Pullback pullback(call, where);
  auto y = call.rebuild(pullback.values());
  return std::pair(y, [x, y, pullback](const decltype(y)& cotangent) {
    return unflatten(x, pullback(detail::flatten_like(y, cotangent)));
  });
}

/// A function that gives the pair of the result of `f` and its gradient with respect to the first
/// argument. `f` gives a scalar loss, or a tree whose first tensor is the loss and whose others
/// come along. The gradient of an integer tensor is zeros.
template <class F>
auto value_and_grad(F f, Where where = Where::current()) {
  return [f = std::move(f), where]<class Tree>(const Tree& x, const auto&... rest) {
    const auto of_first = [&](Tree&& traced) { return f(std::move(traced), rest...); };
    detail::Call call(of_first, x);
    auto [values, gradients] = detail::value_and_grad(call, where);
    return std::pair(call.rebuild(std::move(values)), unflatten(x, std::move(gradients)));
  };
}

/// The same, for the gradient alone.
template <class F>
auto grad(F f, Where where = Where::current()) {
  return [both = value_and_grad(std::move(f), where)](const auto&... arguments) {
    return both(arguments...).second;
  };
}

/// The gradient of a scalar with respect to each of `variables`, through the history that lazy
/// tensors keep. Throws if some of that history has been dropped.
PLAIT_API std::vector<Tensor> gradients(const Tensor& loss, const std::vector<Tensor>& variables,
                                        Where where = Where::current());

/// `f` for each position of `axis`. It sees the arguments that have the axis without it, and the
/// others whole. Each result gets `axis` as its first.
template <class F>
auto vmap(F f, Axis axis, Where where = Where::current()) {
  return [f = std::move(f), axis, where](const auto&... arguments) {
    detail::Call call(f, arguments...);
    return call.rebuild(detail::vmap(call, axis, where));
  };
}

/// `f`, a function of one tree, with a derivative of its own for both modes: `rule(x, y, dx)` gives
/// the tangent of `y = f(x)`, and must be linear in `dx`.
template <class F, class Rule>
auto custom_jvp(F f, Rule rule, Where where = Where::current()) {
  return [f = std::move(f), rule = std::move(rule), where](const auto& x) {
    detail::Call call(f, x);
    const auto flat_rule = [&](const auto& xs, const auto& ys, const auto& dxs) {
      const auto y = call.rebuild(ys);
      return detail::flatten_like(y, rule(unflatten(x, xs), y, unflatten(x, dxs)));
    };
    return call.rebuild(detail::custom_jvp(call, detail::FlatRule(flat_rule), where));
  };
}

/// `rule(x, y, dy)` gives the gradient for `x`. If it is linear in `dy`, forward mode works too.
template <class F, class Rule>
auto custom_vjp(F f, Rule rule, Where where = Where::current()) {
  return [f = std::move(f), rule = std::move(rule), where](const auto& x) {
    detail::Call call(f, x);
    const auto flat_rule = [&](const auto& xs, const auto& ys, const auto& dys) {
      return detail::flatten_like(x, rule(unflatten(x, xs), call.rebuild(ys), call.rebuild(dys)));
    };
    return call.rebuild(detail::custom_vjp(call, detail::FlatRule(flat_rule), where));
  };
}

/// The arithmetic operations of one call of `f`, which is traced and not run.
template <class F, class... Args>
  requires std::is_invocable_v<const F&, Args...>
Size operation_count(const F& f, const Args&... arguments) {
  detail::Call call(f, arguments...);
  return detail::count_operations(call);
}

/// The weights that training would change, by name, as positional tensors. Masks, settings and
/// other constants are left out. Fresh weights that an exporter has merged come one for each layer.
/// Of tied matrices there is only the first: `call` makes the others follow it.
PLAIT_API std::map<std::string, Tensor> weights(const Model& model);

/// The model's outputs, for a tensor for each of its inputs. Tensors have the names that their
/// ports have, in any order. `weights` stand in for the stored ones of the same names; the rest are
/// frozen. A model's random ops draw anew at each call, also under `jit`. Within a loop or `vmap`
/// they need a key.
PLAIT_API std::vector<Tensor> call(const Model& model, const std::vector<Tensor>& inputs,
                                   const std::map<std::string, Tensor>& weights = {},
                                   Where where = Where::current());

/// The same, with random numbers that follow from `key` alone.
PLAIT_API std::vector<Tensor> call(const Model& model, const std::vector<Tensor>& inputs,
                                   const std::map<std::string, Tensor>& weights, const Tensor& key,
                                   Where where = Where::current());

}  // namespace plait
