#include "formats/onnx/sequences/split.hpp"

#include <algorithm>

#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/sequences/tensor_list.hpp"
#include "ops/movement/reshaping.hpp"

namespace plait::onnx {
namespace {

/// Where data decide the lengths, the start of a part is the sum of those before it. Such formulas
/// grow with the square of the parts, so with more than this each start is looked up.
constexpr std::int64_t most_summed_lengths = 16;

constexpr std::string_view lengths_and_total = "the parts' extents and the input's";

Value entry(const Value& list, const Expr& position) { return single(slice(list, 0, position, 1)); }

Split split_of(const Value& x, int axis, const Value& lengths, std::optional<Expr> size = {}) {
  return {x, axis, lengths, cumulate(BinaryOp::add, lengths, 0) - lengths, std::move(size)};
}

Split checked_split(Call& call, const Value& x, int axis, const Value& stated) {
  const Value lengths = cast(stated, DType::i64);
  const Expr& total = x.shape()[axis];
  call.extent(min(reduce(BinaryOp::min, lengths, {0}), 0), "split");
  // No length is above the total, so their sum does not wrap.
  const Value bounded = min(lengths, call.extent_value(total + 1));
  call.require(Relation::equal, call.extent(reduce(BinaryOp::add, bounded, {0}), "total"), total,
               lengths_and_total);
  return split_of(x, axis, lengths);
}

/// Whether no part needs more than formulas over the extents that there are already.
bool has_short_formulas(Call& call, const Value& lengths, std::int64_t count) {
  if (count <= most_summed_lengths) return true;
  for (std::int64_t i = 0; i < count; ++i) {
    if (!call.known_extent(entry(lengths, i))) return false;
  }
  return true;
}

Item with_origin(Item sequence, const Split& split) {
  sequence.split = split;
  return sequence;
}

}  // namespace

Item split_evenly(Call& call, const Value& x, int axis, const Expr& size) {
  const Expr& total = x.shape()[axis];
  const Expr count = ceil_div(total, size);
  call.note_count_of_parts(count);
  const Value step = call.extent_value(size);
  const Value lengths = min(call.extent_value(total) - ir::iota(count) * step, step);
  const Split split = split_of(x, axis, lengths, size);
  if (!count.constant() || count.offset() > longest_list) {
    return with_origin(Item(tensor_list_of(split)), split);
  }
  Values parts;
  for (std::int64_t i = 0; i < count.offset(); ++i) parts.push_back(part_at(call, split, i));
  return with_origin(Item(std::move(parts)), split);
}

Item split_by_lengths(Call& call, const Value& x, int axis, const Value& lengths) {
  require_rank(lengths, 1, 1);
  if (!is_integer(lengths.dtype())) fail("split is {}", to_string(lengths.type()));
  const std::optional<std::int64_t> count = lengths.shape()[0].constant();
  if (count && has_short_formulas(call, lengths, *count)) {
    return with_origin(Item(split_into(call, x, axis, lengths, *count)),
                       split_of(x, axis, cast(lengths, DType::i64)));
  }
  const Split split = checked_split(call, x, axis, lengths);
  return with_origin(Item(tensor_list_of(split)), split);
}

Value part_at(Call& call, const Split& split, const Expr& position) {
  const auto& [whole, axis, lengths, starts, size] = split;
  if (size) {
    const Expr start = position * *size;
    return slice(whole, axis, start, max(min(*size, whole.shape()[axis] - start), 0));
  }
  const Expr start = call.extent(entry(starts, position), "start");
  return slice(whole, axis, start, call.extent(entry(lengths, position), "split"));
}

Values split_into(Call& call, const Value& x, int axis, const Value& lengths, std::int64_t count) {
  if (has_short_formulas(call, lengths, count)) {
    Shape extents;
    for (std::int64_t i = 0; i < count; ++i) {
      extents.push_back(call.extent(entry(lengths, i), "split"));
    }
    return ops::split(call, x, axis, extents);
  }
  const Split split = checked_split(call, x, axis, lengths);
  Values parts;
  for (std::int64_t i = 0; i < count; ++i) parts.push_back(part_at(call, split, i));
  return parts;
}

}  // namespace plait::onnx
