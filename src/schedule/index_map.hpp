#pragma once

// Views are maps between positions, and are never copied if a consumer can read through them.

#include <vector>

#include "ir/node.hpp"

namespace plait::schedule {

using ir::Shape;
using ir::Value;
using sym::Expr;
using sym::Symbol;

/// A position on each axis.
using Index = std::vector<Expr>;

/// A new symbol for the position on each axis; 0 where the extent is 1.
Index fresh_index(const Shape& shape);

/// Between an index and its row-major offset.
Expr flatten(const Shape& shape, const Index& index);
Index unflatten(const Shape& shape, Expr offset);

Index substitute(Index index, const sym::Substitution& substitution);
std::set<Symbol> symbols_in(const Index& index);

/// Where a view's result at `index` lies in its operand.
Index operand_index(const ir::Node& node, const Index& index);
/// The other way, for a reshape or a permute.
Index result_index(const ir::Node& node, const Index& index);

/// Whether the node may read one element of its operand for several of its own.
bool stretches(const ir::Node& node);

/// An operand of a pad or a concat, and where an element of the result would lie in it.
struct Piece {
  Value value;
  Index index;
  /// The axes on which `index` may be outside the operand.
  ir::AxisList bounded_axes;
};

std::vector<Piece> pieces_of(const ir::Node& node, const Index& index);

/// One element of a value.
struct Element {
  Value value;
  Index index;

  [[nodiscard]] Expr offset() const { return flatten(value.shape(), index); }
};

/// Follows the views above `value`, down to a value that is none or for which `stop` holds.
Element look_through_views(Value value, Index index,
                           const std::function<bool(const Value&)>& stop = nullptr);

/// The value whose memory `value` can share.
Value without_reshapes(Value value);

/// `count` with each of its symbols at 1: what it is at least, unless it is 0.
std::int64_t with_unit_symbols(const Expr& count);

}  // namespace plait::schedule
