#pragma once

#include <plait/axis.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>
#include <plait/tensor.hpp>
#include <plait/tree.hpp>

#include <functional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait {

struct TraceOptions {
  /// The axes whose extents become symbols of the same names.
  std::vector<Axis> dynamic = {};
  /// A name for each argument. By default they are "input0", "input1" and so on.
  std::vector<std::string> names = {};
};

namespace detail {

/// `arguments` has a list for each. `f` takes all their tensors in one.
PLAIT_API Model trace(const std::function<NamedTensors(std::vector<Tensor>)>& f,
                      const TraceOptions& options, const std::vector<NamedTensors>& arguments);

}  // namespace detail

/// The graph of `f`, a function over trees of tensors, for arguments like `examples`. Nothing of it
/// runs, and the tensors that it captures become constants.
///
/// There is an input for each tensor of the arguments, named by its path: "input0.weight". After
/// them comes an i64 scalar for each `symbol` that `f` uses. Outputs have the paths of the result,
/// with "output" before any that does not start with a name: "loss", "output1.weight", "output".
template <class F, class... Args>
Model trace(const F& f, const TraceOptions& options, const Args&... examples) {
  const auto flat = [&](std::vector<Tensor> tensors) {
    using Arguments = std::tuple<std::decay_t<const Args>...>;
    return flatten_named(std::apply(f, unflatten(Arguments(examples...), std::move(tensors))));
  };
  return detail::trace(flat, options, std::vector<NamedTensors>{flatten_named(examples)...});
}

template <class F, class... Args>
  requires(!(std::is_same_v<Args, TraceOptions> || ...))
Model trace(const F& f, const Args&... examples) {
  return trace(f, TraceOptions{}, examples...);
}

}  // namespace plait
