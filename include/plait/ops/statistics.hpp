#pragma once

// Reductions beyond those of ops.hpp. The axes disappear; without any, all do.

#include <plait/axis.hpp>
#include <plait/export.hpp>
#include <plait/tensor.hpp>

#include <string_view>
#include <vector>

namespace plait {

/// The sum of the squares of `x - mean(x)`, over their number less `correction`: 1 gives the
/// unbiased estimate. NaN if that divisor is not positive.
PLAIT_API Tensor var(const Tensor& x, const Axes& axes, double correction = 0,
                     Where where = Where::current());
PLAIT_API Tensor var(const Tensor& x, Where where = Where::current());
/// Its square root.
PLAIT_API Tensor stddev(const Tensor& x, const Axes& axes, double correction = 0,
                        Where where = Where::current());
PLAIT_API Tensor stddev(const Tensor& x, Where where = Where::current());
/// `log(sum(exp(x)))`, without overflow.
PLAIT_API Tensor logsumexp(const Tensor& x, const Axes& axes, Where where = Where::current());
PLAIT_API Tensor logsumexp(const Tensor& x, Where where = Where::current());

// Whether all the elements are other than zero, whether any is, and how many are, as i64.

PLAIT_API Tensor all_of(const Tensor& x, const Axes& axes, Where where = Where::current());
PLAIT_API Tensor all_of(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor any_of(const Tensor& x, const Axes& axes, Where where = Where::current());
PLAIT_API Tensor any_of(const Tensor& x, Where where = Where::current());
PLAIT_API Tensor count_nonzero(const Tensor& x, const Axes& axes, Where where = Where::current());
PLAIT_API Tensor count_nonzero(const Tensor& x, Where where = Where::current());

/// The position of the first minimum, as i64.
PLAIT_API Tensor argmin(const Tensor& x, AxisRef axis, Where where = Where::current());
/// The running product, each element's own included. The axis stays.
PLAIT_API Tensor cumprod(const Tensor& x, AxisRef axis, Where where = Where::current());
/// Each element less the one before it, `times` over. The axis gets shorter by as many.
PLAIT_API Tensor diff(const Tensor& x, AxisRef axis, int times = 1, Where where = Where::current());

/// `sum(a * b, axis)`. The other axes broadcast, but this one must have one extent in both.
PLAIT_API Tensor vecdot(const Tensor& a, const Tensor& b, AxisRef axis,
                        Where where = Where::current());
/// NumPy's `einsum` of positional tensors, with an equation such as "bij,bjk->bik" or "...ii". The
/// operands are contracted in pairs, in the order that takes the fewest multiplies.
PLAIT_API Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands,
                        Where where = Where::current());
/// The same by name: the product of `operands`, summed over all the axes but those of `result`.
PLAIT_API Tensor einsum(const std::vector<Tensor>& operands, const std::vector<Axis>& result,
                        Where where = Where::current());

}  // namespace plait
