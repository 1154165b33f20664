#pragma once

// Tensors that follow from positions: ranges, grids, diagonals, triangles and one-hot codes.

#include <plait/axis.hpp>
#include <plait/dtype.hpp>
#include <plait/export.hpp>
#include <plait/tensor.hpp>

#include <concepts>
#include <type_traits>
#include <vector>

namespace plait {

namespace detail {
PLAIT_API Tensor real_range(double start, double stop, double step, DType dtype, Where where);
}

PLAIT_API Tensor ones(const Shape& shape, DType dtype = DType::f32, Where where = Where::current());

/// `start`, `start + step`, ... up to but not including `stop`, along one positional axis. The step
/// may be negative, but not 0 or dynamic.
PLAIT_API Tensor arange(const Size& start, const Size& stop, const Size& step = 1,
                        DType dtype = DType::i64, Where where = Where::current());
/// The same where any of the three is a float, whose dtype is then the default.
template <class Start, class Stop, class Step = int,
          std::floating_point Real = std::common_type_t<Start, Stop, Step>>
Tensor arange(Start start, Stop stop, Step step = 1, DType dtype = dtype_of<Real>(),
              Where where = Where::current()) {
  return detail::real_range(static_cast<double>(start), static_cast<double>(stop),
                            static_cast<double>(step), dtype, where);
}

/// Evenly spaced numbers along `dim`. Without `endpoint`, they end one step before `stop`.
PLAIT_API Tensor linspace(double start, double stop, const Dim& dim, DType dtype = DType::f32,
                          bool endpoint = true, Where where = Where::current());
/// Each of `lists`, which have one axis, repeated along the axes of the others. The result has
/// those in the order of the lists.
PLAIT_API std::vector<Tensor> meshgrid(const std::vector<Tensor>& lists,
                                       Where where = Where::current());

// A `diagonal` is 0 for the main one, and positive above it.

/// A matrix with ones on `diagonal`, and zeros elsewhere.
PLAIT_API Tensor eye(const Dim& rows, const Dim& columns, DType dtype = DType::f32,
                     const Size& diagonal = 0, Where where = Where::current());
/// `x` with zeros above `diagonal`. Without axes, the last two of a positional tensor are meant.
PLAIT_API Tensor tril(const Tensor& x, Axis rows, Axis columns, const Size& diagonal = 0,
                      Where where = Where::current());
PLAIT_API Tensor tril(const Tensor& x, const Size& diagonal = 0, Where where = Where::current());
/// The same, with zeros below `diagonal`.
PLAIT_API Tensor triu(const Tensor& x, Axis rows, Axis columns, const Size& diagonal = 0,
                      Where where = Where::current());
PLAIT_API Tensor triu(const Tensor& x, const Size& diagonal = 0, Where where = Where::current());

/// Appends the axis `classes`, with a one at each of the integers `indices` and zeros elsewhere. An
/// index that is negative or too large gives only zeros.
PLAIT_API Tensor one_hot(const Tensor& indices, const Dim& classes, DType dtype = DType::f32,
                         Where where = Where::current());

}  // namespace plait
