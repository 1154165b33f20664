// Functions that combine the elements along some axes.

#include <plait/ops/statistics.hpp>

#include <algorithm>
#include <array>

#include "functions/arguments.hpp"

namespace plait::python {
namespace {

using GivenAxes = std::optional<Axes>;
using GivenAxis = std::optional<AxisRef>;
using Reduction = Tensor (*)(const Tensor&, const Axes&, Where);

/// `y` is `x` reduced over `axes`. With `keepdims`, it gets them back with extent 1.
Tensor with_kept_axes(const Tensor& y, const Tensor& x, const Axes& axes, bool keepdims) {
  if (!keepdims) return y;
  const Shape shape = x.shape();
  std::vector<Dim> dims(shape.begin(), shape.end());
  for (const AxisRef& axis : axes) {
    const auto place = axis.axis ? std::ranges::find(dims, axis.axis, &Dim::axis)
                                 : dims.begin() + (axis.position + x.rank()) % x.rank();
    place->extent = 1;
  }
  return x.axes().empty() ? reshape(y, dims) : expand(y, dims);
}

/// The standard sums and multiplies integers in 64 bits, unless it is told a dtype.
Tensor as_totals(const Tensor& x, std::optional<DType> dtype) {
  if (dtype || kind_of(x.dtype()) == Kind::real) return as_dtype(x, dtype.value_or(x.dtype()));
  const bool is_unsigned = kind_of(x.dtype()) == Kind::integer && !is_signed_integer(x.dtype());
  return as_dtype(x, is_unsigned ? DType::u64 : DType::i64);
}

void define_reduction(nb::module_& module, const char* name, Reduction reduce,
                      Tensor (*prepare)(const Operand&), const char* doc) {
  const auto call = [=](const Tensor& x, const GivenAxes& given, bool keepdims) {
    const Axes axes = axes_or_all(x, given);
    return with_kept_axes(reduce(prepare(x), axes, Where::current()), x, axes, keepdims);
  };
  module.def(name, call, "x"_a, "axis"_a = nb::none(), nb::kw_only(), "keepdims"_a = false, doc);
}

void define_total(nb::module_& module, const char* name, Reduction reduce, const char* doc) {
  const auto call = [=](const Tensor& x, const GivenAxes& given, std::optional<DType> dtype,
                        bool keepdims) {
    const Axes axes = axes_or_all(x, given);
    return with_kept_axes(reduce(as_totals(x, dtype), axes, Where::current()), x, axes, keepdims);
  };
  module.def(name, call, "x"_a, "axis"_a = nb::none(), nb::kw_only(), "dtype"_a = nb::none(),
             "keepdims"_a = false, doc);
}

void define_spread(nb::module_& module, const char* name,
                   Tensor (*spread)(const Tensor&, const Axes&, double, Where), const char* doc) {
  const auto call = [=](const Tensor& x, const GivenAxes& given, double correction, bool keepdims) {
    const Axes axes = axes_or_all(x, given);
    const Tensor y = spread(as_float(x), axes, correction, Where::current());
    return with_kept_axes(y, x, axes, keepdims);
  };
  module.def(name, call, "x"_a, "axis"_a = nb::none(), "correction"_a = 0.0, nb::kw_only(),
             "keepdims"_a = false, doc);
}

void define_extreme(nb::module_& module, const char* name, decltype(&argmax) find,
                    const char* doc) {
  const auto call = [=](const Tensor& x, const GivenAxis& axis, bool keepdims) {
    const Line line = along_or_flat(x, axis);
    const Axes axes = axis ? Axes(*axis) : axes_or_all(x, std::nullopt);
    return with_kept_axes(find(line.x, line.axis, Where::current()), x, axes, keepdims);
  };
  module.def(name, call, "x"_a, "axis"_a = nb::none(), nb::kw_only(), "keepdims"_a = false, doc);
}

void define_running(nb::module_& module, const std::array<const char*, 2>& names,
                    decltype(&cumsum) accumulate, int initial, const char* doc) {
  for (const char* name : names) {
    const auto call = [=](const Tensor& x, const GivenAxis& given, std::optional<DType> dtype,
                          bool include_initial) {
      const AxisRef axis = along_or_only(name, x, given).axis;
      Tensor totals = accumulate(as_totals(x, dtype), axis, Where::current());
      if (include_initial) totals = pad(totals, {{axis, 1, 0}}, initial);
      return totals;
    };
    module.def(name, call, "x"_a, "axis"_a = nb::none(), nb::kw_only(), "dtype"_a = nb::none(),
               "include_initial"_a = false, doc);
  }
}

Tensor differences(const Tensor& x, const AxisRef& axis, int times,
                   const std::optional<Tensor>& before, const std::optional<Tensor>& after) {
  Tensors parts = {x};
  if (before) parts.insert(parts.begin(), *before);
  if (after) parts.push_back(*after);
  return diff(concat(promoted_all(parts), axis), axis, times);
}

Tensor reduce_from(const Tensor& x, const Axes& axes, const Operand& initial,
                   const Hinted<"typing.Literal['sum', 'prod', 'max', 'min']">& reducer) {
  const int choice = choice_of("reducer", reducer, {"sum", "prod", "max", "min"});
  const auto [operand, start] = promoted(x, initial);
  return reduce(operand, axes, start, static_cast<Reducer>(choice));
}

}  // namespace

void define_reductions(nb::module_& module) {
  define_total(module, "sum", sum, "The sum over some axes, or all. Integers add up in 64 bits.");
  define_total(module, "prod", prod,
               "The product over some axes, or all. Integers multiply in 64 bits.");
  define_reduction(module, "mean", mean, as_float, "The mean over some axes, or all.");
  define_reduction(module, "max", max, as_tensor, "The maximum over some axes, or all. NaN wins.");
  define_reduction(module, "min", min, as_tensor, "The minimum over some axes, or all. NaN wins.");
  define_reduction(module, "logsumexp", logsumexp, as_float,
                   "`log(sum(exp(x), axis))`, without overflow.");
  for (const char* name : {"all", "all_of"}) {
    define_reduction(module, name, all_of, as_tensor, "Whether no element is zero.");
  }
  for (const char* name : {"any", "any_of"}) {
    define_reduction(module, name, any_of, as_tensor, "Whether some element is other than zero.");
  }
  define_reduction(module, "count_nonzero", count_nonzero, as_tensor,
                   "The number of elements that are other than zero.");
  define_spread(
      module, "var", var,
      "The variance over some axes, or all. The divisor is the count minus `correction`.");
  for (const char* name : {"std", "stddev"}) {
    define_spread(module, name, stddev, "The standard deviation: the square root of `var`.");
  }
  define_extreme(module, "argmax", argmax,
                 "The index of the first maximum along `axis`, or else in the flattened tensor.");
  define_extreme(module, "argmin", argmin,
                 "The index of the first minimum along `axis`, or else in the flattened tensor.");
  define_running(module, {"cumsum", "cumulative_sum"}, cumsum, 0,
                 "The running sums. `include_initial` puts a 0 before them.");
  define_running(module, {"cumprod", "cumulative_prod"}, cumprod, 1,
                 "The running products. `include_initial` puts a 1 before them.");
  module.def("diff", differences, "x"_a, "axis"_a = -1, "n"_a = 1, nb::kw_only(),
             "prepend"_a = nb::none(), "append"_a = nb::none(),
             "The differences between neighbours along `axis`, taken `n` times.\n\n"
             "`prepend` and `append` are first joined to the two ends of `x`.");
  module.def("reduce", reduce_from, "x"_a, "axis"_a, "initial"_a, "reducer"_a,
             "Reduces `axis` with the `reducer` \"sum\", \"prod\", \"max\" or \"min\".\n\n"
             "The reduction starts from `initial`, which is a number or a scalar tensor.");
}

}  // namespace plait::python
