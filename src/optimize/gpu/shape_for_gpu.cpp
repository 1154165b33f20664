#include "optimize/gpu/shape_for_gpu.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "optimize/algorithms/reduce_in_stages.hpp"
#include "optimize/quantized/decompose_quantized.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::optimize {
namespace {

using ir::AxisList;
using ir::joined;
using ir::pick;
using ir::Value;
using sym::Expr;

/// A matrix with no more results than this would leave most of a tile idle.
constexpr std::int64_t most_thin_results = 64;
/// With this many results, a reduction has a team for each that keeps the GPU busy.
constexpr std::int64_t enough_results = 4096;
/// The elements of a first stage: along the last axis a whole group shares them, and elsewhere a
/// few items. A reduction of less than `least_chunks` of them stays whole.
constexpr std::int64_t contiguous_chunk = 8192;
constexpr std::int64_t strided_chunk = 256;
constexpr std::int64_t least_chunks = 8;
constexpr std::ptrdiff_t most_concat_parts = 16;

Value in_stages(BinaryOp kind, const Value& x, const AxisList& axes) {
  const AxisList kept = ir::other_axes(x.rank(), axes);
  const ir::Shape results = pick(x.shape(), kept);
  const Expr length = product(pick(x.shape(), axes));
  const bool is_contiguous = !axes.empty() && axes.back() == x.rank() - 1;
  const std::int64_t chunk = is_contiguous ? contiguous_chunk : strided_chunk;
  if (!may_well_reach(length, least_chunks * chunk) || likely(product(results)) >= enough_results) {
    return reduce(kind, x, axes);
  }
  return reduce_in_chunks(kind, x, axes, chunk);
}

/// Absent unless the contraction is thin.
std::optional<Value> as_reduction(const ir::Contract& op, const Value& left, const Value& right,
                                  DType dtype) {
  const AxisList left_rest = op.left_rest(left.rank());
  const AxisList right_rest = op.right_rest(right.rank());
  const Expr rows = product(pick(left.shape(), left_rest));
  const Expr columns = product(pick(right.shape(), right_rest));
  if (rows != 1 && columns != 1 && !prove_less_equal(rows * columns, most_thin_results)) {
    return std::nullopt;
  }
  // Both become [batch..., rows..., columns..., depth...].
  const int batch_end = static_cast<int>(op.left_batch.size());
  const int rows_end = batch_end + static_cast<int>(left_rest.size());
  const int columns_end = rows_end + static_cast<int>(right_rest.size());
  const Value a = unsqueeze(permute(left, joined(joined(op.left_batch, left_rest), op.left_sum)),
                            ir::axis_range(rows_end, columns_end));
  const Value b =
      unsqueeze(permute(right, joined(joined(op.right_batch, right_rest), op.right_sum)),
                ir::axis_range(batch_end, rows_end));
  const ir::Shape shape =
      joined(joined(ir::first_of(a.shape(), rows_end), pick(right.shape(), right_rest)),
             ir::rest_of(a.shape(), columns_end));
  const auto spread = [&](const Value& x) { return cast(broadcast_to(x, shape), widened(dtype)); };
  return cast(
      in_stages(BinaryOp::add, spread(a) * spread(b), ir::axis_range(columns_end, a.rank())),
      dtype);
}

Value as_tree(std::vector<Value> parts, int axis) {
  while (std::ssize(parts) > most_concat_parts) {
    std::vector<Value> groups;
    for (auto next = parts.begin(); next != parts.end();) {
      const auto first = next;
      next += std::min(most_concat_parts, parts.end() - next);
      groups.push_back(ir::concat({first, next}, axis));
    }
    parts = std::move(groups);
  }
  return concat(parts, axis);
}

std::vector<Value> shaped(const ir::NodePtr& node, const ir::Node& /*original*/) {
  const std::vector<Value>& x = node->operands();
  if (const auto* op = node->as<ir::Reduce>()) return {in_stages(op->kind, x[0], op->axes)};
  if (const auto* op = node->as<ir::Concat>()) return {as_tree(x, op->axis)};
  if (const auto* op = node->as<ir::Contract>()) {
    if (const auto thin = as_reduction(*op, x[0], x[1], node->types()[0].dtype)) return {*thin};
  }
  return results_of(node);
}

}  // namespace

ir::Function shape_for_gpu(const ir::Function& f) {
  return rewrite::in_every_region(decompose_quantized(f), [](const ir::Function& region) {
    return rewrite::rebuild(region, shaped);
  });
}

}  // namespace plait::optimize
