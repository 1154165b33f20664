#include "optimize/algorithms/reduce_in_stages.hpp"

#include "ir/build.hpp"
#include "rewrite/rules.hpp"
#include "target/row_limits.hpp"

namespace plait::optimize {
namespace {

using ir::AxisList;
using ir::Value;

/// What keeps 32 cores busy: rows along the last axis, or results across it, which go in vectors.
constexpr std::int64_t enough_rows = 64;
constexpr std::int64_t enough_columns = 64 * 64;
/// The elements that are worth a task, and the least that a result of the first stage stands for.
constexpr std::int64_t stage_elements = 1 << 13;
constexpr std::int64_t least_chunk = 64;
constexpr std::int64_t least_first_results = 16;

std::int64_t likely_count(const Value& x, const AxisList& axes) {
  return likely(product(ir::pick(x.shape(), axes)));
}

/// A size near `wanted` that divides `length`, so that the chunks need no padding; or `wanted`.
std::int64_t even_chunk(const ir::Expr& length, std::int64_t wanted) {
  for (std::int64_t chunk = wanted; chunk > wanted / 4; --chunk) {
    if (length.constant() && length.offset() % chunk == 0) return chunk;
  }
  return wanted;
}

rewrite::Replacement in_two_stages(const rewrite::Match& match) {
  const auto& [kind, axes] = *match.root().as<ir::Reduce>();
  const Value& x = match.root().operand(0);
  const std::int64_t results = likely(match.root().type().elements());
  const bool is_contiguous = !axes.empty() && axes.back() == x.rank() - 1;
  const bool is_long =
      likely_count(x, axes) > (is_contiguous ? max_contiguous_row : max_strided_row);
  if (!is_long || likely(x.type().elements()) <= max_contiguous_row || results == 0 ||
      results >= (is_contiguous ? enough_rows : enough_columns)) {
    return std::nullopt;
  }

  const std::int64_t chunk = std::max(stage_elements / (is_contiguous ? 1 : results), least_chunk);
  for (std::size_t outer = 1; outer < axes.size(); ++outer) {
    const AxisList later = ir::first_of(axes, outer);
    const AxisList first = ir::rest_of(axes, outer);
    if (likely_count(x, later) >= least_first_results && likely_count(x, first) >= least_chunk) {
      return cast(reduce(kind, reduce(kind, cast(x, widened(x.dtype())), first), later), x.dtype());
    }
  }
  return reduce_in_chunks(kind, x, axes, even_chunk(product(ir::pick(x.shape(), axes)), chunk));
}

}  // namespace

Value reduce_in_chunks(BinaryOp kind, const Value& x, const AxisList& axes, std::int64_t chunk) {
  // The reduced axes become one, in the place of the last of them.
  const AxisList kept = ir::other_axes(x.rank(), axes);
  const int place = axes.back() + 1 - static_cast<int>(axes.size());
  const AxisList leading = ir::first_of(kept, place);
  const AxisList trailing = ir::rest_of(kept, place);
  const auto around = [&](const ir::Shape& middle) {
    return ir::joined(ir::joined(ir::pick(x.shape(), leading), middle),
                      ir::pick(x.shape(), trailing));
  };
  const DType dtype = widened(x.dtype());
  const ir::Expr length = product(ir::pick(x.shape(), axes));
  const ir::Expr chunks = ceil_div(length, chunk);
  const Value lined_up = reshape(
      permute(cast(x, dtype), ir::joined(ir::joined(leading, axes), trailing)), around({length}));

  const ir::Shape none(lined_up.rank(), 0);
  ir::Shape after = none;
  after[place] = chunks * chunk - length;
  const Value whole_chunks = pad(lined_up, none, after, ir::constant(identity_of(kind, dtype)));
  const Value parts = reduce(kind, reshape(whole_chunks, around({chunks, chunk})), {place + 1});
  return cast(reduce(kind, parts, {place}), x.dtype());
}

ir::Function reduce_in_stages(const ir::Function& f, rewrite::Control& control) {
  return apply_once(f, {{"reduce_in_stages", rewrite::op<ir::Reduce>(), in_two_stages}}, control);
}

}  // namespace plait::optimize
