#pragma once

#include <plait/tracing.hpp>

#include <vector>

#include "tensors/transforms/tree.hpp"

namespace plait::python {

/// A Python function with its arguments, as the library's transforms take it. They run without the
/// GIL, so the methods that they call take it.
class TreeCall : public detail::FlatCall {
 public:
  /// `values` is a tuple; or a dict, whose keys are positions and keywords.
  TreeCall(nb::handle f, nb::handle values);

  Tensors invoke(Tensors tensors) override;
  [[nodiscard]] NamedTensors named_arguments() const override;

  /// That of the function's result.
  [[nodiscard]] const Skeleton& result_skeleton() const;

 protected:
  /// Runs the function on arguments that hold `tensors`. It needs the GIL.
  [[nodiscard]] Tree apply(const Tensors& tensors) const;

  nb::handle f_;
  Tree values_;
};

/// Positional and keyword arguments as the `values` of a `TreeCall`.
nb::object all_arguments(const nb::tuple& positional, const nb::dict& keywords);

}  // namespace plait::python
