#include <numeric>

#include "reference/accumulate.hpp"
#include "reference/positions.hpp"
#include "reference/primitives.hpp"

namespace plait::reference {
namespace {

int rank_of(const Array& array) { return static_cast<int>(array.shape().size()); }

bool sorts_below(Scalar a, Scalar b) {
  return apply(CompareOp::less, a, b) ||
         (apply(CompareOp::equal, a, a) && apply(CompareOp::not_equal, b, b));
}

/// [batch, rows, depth] times [batch, depth, columns].
template <class Number>
void contract(const ir::Contract& op, const Array& a, const Array& b, Array& result) {
  const ir::AxisList left_rest = op.left_rest(rank_of(a));
  const ir::AxisList right_rest = op.right_rest(rank_of(b));
  const auto left =
      unpack<Number>(permuted(a, ir::joined(ir::joined(op.left_batch, left_rest), op.left_sum)));
  const auto right =
      unpack<Number>(permuted(b, ir::joined(ir::joined(op.right_batch, op.right_sum), right_rest)));
  const std::int64_t batches = count_along(a, op.left_batch);
  const std::int64_t rows = count_along(a, left_rest);
  const std::int64_t depth = count_along(a, op.left_sum);
  const std::int64_t columns = count_along(b, right_rest);

  std::vector<Number> sums(result.size(), 0);
  for (std::int64_t batch = 0; batch < batches; ++batch) {
    for (std::int64_t row = batch * rows; row < (batch + 1) * rows; ++row) {
      for (std::int64_t k = 0; k < depth; ++k) {
        add_scaled(&sums[row * columns], left[row * depth + k],
                   &right[(batch * depth + k) * columns], columns);
      }
    }
  }
  pack(sums, result);
}

}  // namespace

void compute(const ir::Reduce& op, const Call& call, Array& result) {
  const Array& x = call.operands[0];
  const Array rows = permuted(x, ir::joined(ir::other_axes(rank_of(x), op.axes), op.axes));
  const std::int64_t length = count_along(x, op.axes);
  for (std::int64_t row = 0; row < result.size(); ++row) {
    Accumulator total(op.kind, x.dtype());
    for (std::int64_t i = 0; i < length; ++i) total.include(element(rows, row * length + i));
    set_element(result, row, total.result());
  }
}

void compute(const ir::Cumulate& op, const Call& call, Array& result) {
  const Array& x = call.operands[0];
  const std::int64_t length = x.shape()[op.axis];
  const std::int64_t stride = count_along(x, ir::axis_range(op.axis + 1, rank_of(x)));
  for (std::int64_t line = 0; line < x.size() / length; ++line) {
    const std::int64_t first = line / stride * length * stride + line % stride;
    Accumulator total(op.kind, x.dtype());
    for (std::int64_t i = 0; i < length; ++i) {
      const std::int64_t offset = first + (op.reverse ? length - 1 - i : i) * stride;
      total.include(element(x, offset));
      set_element(result, offset, total.result());
    }
  }
}

void compute(const ir::Sort& op, const Call& call, Array& result) {
  const Array& x = call.operands[0];
  const std::int64_t length = x.shape()[op.axis];
  const std::int64_t count = result.shape()[op.axis];
  const std::int64_t stride = count_along(x, ir::axis_range(op.axis + 1, rank_of(x)));
  std::vector<std::int64_t> order(length);
  for (std::int64_t line = 0; line < x.size() / length; ++line) {
    const auto offset = [&](std::int64_t extent, std::int64_t i) {
      return (line / stride * extent + i) * stride + line % stride;
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](std::int64_t i, std::int64_t j) {
      const Scalar a = element(x, offset(length, op.descending ? j : i));
      const Scalar b = element(x, offset(length, op.descending ? i : j));
      return sorts_below(a, b) || (!sorts_below(b, a) && i < j);
    });
    for (std::int64_t i = 0; i < count; ++i) {
      set_element(result, offset(count, i), Scalar::from_integer(DType::i64, order[i]));
    }
  }
}

void compute(const ir::Contract& op, const Call& call, Array& result) {
  if (is_float(result.dtype())) {
    contract<double>(op, call.operands[0], call.operands[1], result);
  } else {
    contract<std::uint64_t>(op, call.operands[0], call.operands[1], result);
  }
}

}  // namespace plait::reference
