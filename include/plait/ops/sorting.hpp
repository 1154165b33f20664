#pragma once

// Sorting and searching. Equal elements keep their order, and NaN is above all numbers. Positions
// and counts are i64.

#include <plait/axis.hpp>
#include <plait/export.hpp>
#include <plait/tensor.hpp>
#include <plait/tree.hpp>

#include <cstdint>
#include <vector>

namespace plait {

enum class SortOrder : std::uint8_t { ascending, descending };

PLAIT_API Tensor sort(const Tensor& x, AxisRef axis, SortOrder order = SortOrder::ascending,
                      Where where = Where::current());
/// The positions that put `axis` in order.
PLAIT_API Tensor argsort(const Tensor& x, AxisRef axis, SortOrder order = SortOrder::ascending,
                         Where where = Where::current());

struct TopK {
  Tensor values;
  Tensor indices;
  PLAIT_FIELDS(values, indices)
};

/// The first `k` elements of `axis` in that order: by default, the greatest. The axis keeps its
/// name, and gets the extent `k`.
PLAIT_API TopK top_k(const Tensor& x, const Size& k, AxisRef axis,
                     SortOrder order = SortOrder::descending, Where where = Where::current());

enum class SearchSide : std::uint8_t { left, right };

/// Where each of `values` would go in the ascending list `sorted`: to the left or the right of the
/// elements that equal it. The result has the axes of `values`.
PLAIT_API Tensor searchsorted(const Tensor& sorted, const Operand& values,
                              SearchSide side = SearchSide::left);

// The extents of these results depend on data. So outside `jit` they are computed at once.

/// For each axis of `x`, a list of the positions on it of the elements that are not zero, in
/// row-major order. The lists of a named tensor go along the axis `into`.
PLAIT_API std::vector<Tensor> nonzero(const Tensor& x, Axis into, Where where = Where::current());
PLAIT_API std::vector<Tensor> nonzero(const Tensor& x, Where where = Where::current());

struct UniqueElements {
  /// In ascending order.
  Tensor values;
  /// The row-major position at which each of them first comes.
  Tensor indices;
  /// Which of them each element is. It has the shape of the operand.
  Tensor inverse_indices;
  Tensor counts;
  PLAIT_FIELDS(values, indices, inverse_indices, counts)
};

/// The distinct elements. No NaN equals another. A named tensor must have one axis, whose name the
/// results keep.
PLAIT_API UniqueElements unique(const Tensor& x, Where where = Where::current());

}  // namespace plait
