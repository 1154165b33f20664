#include "schedule/index_map.hpp"

#include "base/error.hpp"
#include "base/overloaded.hpp"

namespace plait::schedule {
namespace {

template <class T>
std::vector<T> part(const std::vector<T>& items, int first, int end) {
  return ir::pick(items, ir::axis_range(first, end));
}

/// The index in `to` of the element at `index` in `from`. The shapes are cut wherever their leading
/// extents have one product, so that an axis which a reshape leaves alone costs no division.
Index reshaped_index(const Shape& from, const Index& index, const Shape& to) {
  const int from_rank = static_cast<int>(from.size());
  const int to_rank = static_cast<int>(to.size());
  Index result;
  int first = 0;
  const auto close_group = [&](int from_end, int to_end) {
    const Expr offset = flatten(part(from, first, from_end), part(index, first, from_end));
    result =
        ir::joined(result, unflatten(part(to, static_cast<int>(result.size()), to_end), offset));
    first = from_end;
  };
  for (int from_end = 1; from_end < from_rank; ++from_end) {
    const Expr elements = product(part(from, first, from_end));
    Expr matched = 1;
    for (int to_end = static_cast<int>(result.size()) + 1; to_end <= to_rank; ++to_end) {
      matched = matched * to[to_end - 1];
      if (matched != elements) continue;
      close_group(from_end, to_end);
      break;
    }
  }
  close_group(from_rank, to_rank);
  return result;
}

/// How far an expand's operand moves for each step along the result's axis: 0, 1, or whichever the
/// extents decide at run time.
Expr expand_stride(const Expr& from, const Expr& to) {
  if (from == 1) return 0;
  if (from == to || prove_different(from, 1)) return 1;
  return min(max(from - 1, 0), 1);
}

}  // namespace

Index fresh_index(const Shape& shape) {
  Index index;
  for (const Expr& extent : shape) {
    index.push_back(extent == 1 ? Expr(0) : Symbol::index("i", extent));
  }
  return index;
}

Expr flatten(const Shape& shape, const Index& index) {
  Expr offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    offset = offset * shape[axis] + index[axis];
  }
  return offset;
}

Index unflatten(const Shape& shape, Expr offset) {
  Index index(shape.size(), 0);
  std::size_t leading = 0;
  while (leading < shape.size() && shape[leading] == 1) ++leading;
  if (leading == shape.size()) return index;
  for (std::size_t axis = shape.size() - 1; axis > leading; --axis) {
    index[axis] = mod(offset, shape[axis]);
    offset = floor_div(offset, shape[axis]);
  }
  index[leading] = offset;
  return index;
}

Index substitute(Index index, const sym::Substitution& substitution) {
  for (Expr& position : index) position = substitute(position, substitution);
  return index;
}

std::set<Symbol> symbols_in(const Index& index) {
  std::set<Symbol> symbols;
  for (const Expr& position : index) collect_symbols(position, symbols);
  return symbols;
}

Index operand_index(const ir::Node& node, const Index& index) {
  const Shape& shape = node.operands().front().shape();
  const auto each_axis = [&](const auto& position) {
    Index result;
    for (std::size_t axis = 0; axis < index.size(); ++axis) result.push_back(position(axis));
    return result;
  };
  const auto map = Overloaded{
      [&](const ir::Reshape& op) { return reshaped_index(op.shape, index, shape); },
      [&](const ir::Permute& op) { return ir::pick(index, ir::inverse_permutation(op.order)); },
      [&](const ir::Expand& op) {
        return each_axis([&](auto a) { return index[a] * expand_stride(shape[a], op.shape[a]); });
      },
      [&](const ir::Slice& op) {
        return each_axis([&](auto a) { return op.starts[a] + index[a] * op.steps[a]; });
      },
      [&](const auto& op) -> Index { fail("{} is not an index map", op.name); },
  };
  return std::visit(map, node.op());
}

Index result_index(const ir::Node& node, const Index& index) {
  if (const auto* op = node.as<ir::Permute>()) return ir::pick(index, op->order);
  return reshaped_index(node.operands().front().shape(), index, node.types().front().shape);
}

bool stretches(const ir::Node& node) {
  const auto* op = node.as<ir::Expand>();
  if (op == nullptr) return false;
  const Shape& from = node.operands().front().shape();
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (op->shape[axis] != 1 && expand_stride(from[axis], op->shape[axis]) != 1) return true;
  }
  return false;
}

std::vector<Piece> pieces_of(const ir::Node& node, const Index& index) {
  if (const auto* op = node.as<ir::Pad>()) {
    Piece piece = {node.operands().front(), index, {}};
    for (int axis = 0; axis < piece.value.rank(); ++axis) {
      piece.index[axis] = index[axis] - op->before[axis];
      const bool crops =
          prove_less_equal(op->before[axis], 0) && prove_less_equal(op->after[axis], 0);
      if (!crops) piece.bounded_axes.push_back(axis);
    }
    return {piece};
  }
  const int axis = node.as<ir::Concat>()->axis;
  std::vector<Piece> pieces;
  Index shifted = index;
  for (const Value& operand : node.operands()) {
    pieces.push_back({operand, shifted, {axis}});
    shifted[axis] = shifted[axis] - operand.shape()[axis];
  }
  return pieces;
}

Element look_through_views(Value value, Index index,
                           const std::function<bool(const Value&)>& stop) {
  while (is_view(value.node->op()) && !(stop && stop(value))) {
    index = operand_index(*value.node, index);
    value = Value(value.operand(0));
  }
  return {std::move(value), std::move(index)};
}

Value without_reshapes(Value value) {
  while (value.as<ir::Reshape>() != nullptr) value = Value(value.operand(0));
  return value;
}

std::int64_t with_unit_symbols(const Expr& count) {
  sym::Substitution ones;
  for (const Symbol& symbol : symbols_in({count})) ones.emplace(symbol, 1);
  return substitute(count, ones).constant().value_or(0);
}

}  // namespace plait::schedule
