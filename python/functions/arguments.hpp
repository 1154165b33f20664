#pragma once

// What the bindings of ops share. They parse arguments, promote dtypes and call the C++ op; none
// has a formula.
//
// An op has its C++ name. Where the array API standard has another name or other parameters, it
// has those too. An axis that the standard takes only by keyword may also come by position.

#include <plait/ops.hpp>

#include <optional>
#include <string>
#include <vector>

#include "tensors/convert.hpp"
#include "tensors/promotion.hpp"

namespace plait::python {

void define_creation(nb::module_& module);
void define_dtype_functions(nb::module_& module, TensorClass& tensor);
void define_elementwise(nb::module_& module);
void define_indexing(nb::module_& module, TensorClass& tensor);
void define_movement(nb::module_& module);
void define_network_ops(nb::module_& module);
void define_products(nb::module_& module);
void define_reductions(nb::module_& module);
void define_sorting(nb::module_& module);

using DeviceName = std::optional<std::string>;
using Tensors = std::vector<Tensor>;
using TensorTuple = Hinted<"tuple[Tensor, ...]">;

/// One size, or a sequence of them.
struct SizeList {
  std::vector<Size> values;

  [[nodiscard]] Sizes as_sizes() const;
};

template <>
std::optional<SizeList> parse(nb::handle value);
template <>
std::optional<NewShape> parse(nb::handle value);

/// Integers and bools become `default_float`.
Tensor as_float(const Operand& x);
/// All in the dtype that they promote to.
Tensors promoted_all(const Tensors& tensors);
/// `a @ b`, in the dtype that they promote to.
Tensor promoting_matmul(const Operand& a, const Operand& b);
/// The tensors of `*arrays`. Throws for anything else.
Tensors tensors_in(const char* op, const nb::args& arrays);
TensorTuple tuple_of(const Tensors& tensors);

/// The axis at `position`: by its name, if it has one.
AxisRef axis_at(const Tensor& x, int position);
/// `axes`, or all those of `x`.
Axes axes_or_all(const Tensor& x, const std::optional<Axes>& axes);

/// A tensor, and the axis along which an op is to work.
struct Line {
  Tensor x;
  AxisRef axis;
};

/// Without an axis, `x` is flattened.
Line along_or_flat(const Tensor& x, const std::optional<AxisRef>& axis);
/// Without an axis, `x` must have just one.
Line along_or_only(const char* op, const Tensor& x, const std::optional<AxisRef>& axis);

/// The position of `given` among `choices`. Throws a `ValueError` if it is none of them.
int choice_of(const char* parameter, nb::handle given, const std::vector<const char*>& choices);

}  // namespace plait::python

// NOLINTBEGIN(readability-identifier-naming): nanobind's names.
namespace nanobind::detail {

template <>
struct type_caster<plait::python::SizeList> : plait::python::Parser<plait::python::SizeList> {
  static constexpr auto Name = const_name("int | Size | Sequence[int | Size]");
};
template <>
struct type_caster<plait::NewShape> : plait::python::Parser<plait::NewShape> {
  static constexpr auto Name = const_name("ShapeLike");
};

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
