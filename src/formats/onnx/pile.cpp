#include "formats/onnx/pile.hpp"

#include <algorithm>

#include "formats/onnx/errors.hpp"
#include "formats/onnx/ops/formula.hpp"

namespace plait::onnx {
namespace {

/// i64[length, rank], for `length` elements of one shape.
Value shape_table(const Expr& length, const Shape& shape) {
  Values extents;
  extents.reserve(shape.size());
  for (const Expr& extent : shape) extents.push_back(reshape(ir::from_extent(extent), {1}));
  return broadcast_to(concat(extents, 0), {length, std::ssize(shape)});
}

Pile relaid(const Pile& pile, const Layout& layout) {
  if (is_ragged(pile.layout) || !is_ragged(layout)) return {layout, pile.parts};
  const Value& x = pile.parts.front();
  return {
      layout,
      {reshape(x, {x.type().elements()}), shape_table(pile.length(), ir::rest_of(x.shape(), 1))}};
}

Pile empty_pile(const Layout& layout) {
  Shape shape = {0};
  for (const std::optional<Expr>& extent : layout.extents) shape.push_back(extent.value_or(0));
  return relaid(unstacked(ir::zeros({layout.dtype, shape})), layout);
}

/// For one or more piles of one layout.
Pile heaped(const std::vector<Pile>& piles) {
  Pile whole = piles.front();
  for (std::size_t i = 0; i < whole.parts.size(); ++i) {
    Values parts;
    parts.reserve(piles.size());
    for (const Pile& pile : piles) parts.push_back(pile.parts[i]);
    whole.parts[i] = concat(parts, 0);
  }
  return whole;
}

/// The extent of each element of a ragged pile.
Value extents_on(const Pile& pile, int axis) {
  return reshape(slice(pile.parts[1], 1, axis, 1), {pile.length()});
}

Expr total_of(Call& call, const Value& counts, std::string_view what) {
  return call.extent(reduce(BinaryOp::add, counts, {0}), what);
}

/// The extent that all elements must have.
Expr shared_extent(Call& call, const Pile& pile, int axis, std::int64_t if_empty = 0) {
  if (const std::optional<Expr>& known = pile.layout.extents[axis]) return *known;
  const Value extents = extents_on(pile, axis);
  const Value greatest = reduce(BinaryOp::max, extents, {0});
  const Value most = select(greatest < 0, ir::from_extent(if_empty), greatest);
  const Expr least = call.extent(min(reduce(BinaryOp::min, extents, {0}), most), "least");
  // Depending on `least`, the extent is checked before anything can use it.
  Expr extent = call.extent(max(most, ir::from_extent(least)), "greatest");
  call.require(Relation::equal, least, extent, fmt::format("axis {} of the tensors to join", axis));
  return extent;
}

/// `pile`, with the elements that are empty on `axis` taking their other extents from those that
/// are not, as `concat_parts` allows.
Pile with_placeholders_fitted(Pile pile, int axis) {
  Value& shapes = pile.parts[1];
  const Value is_filled = unsqueeze(extents_on(pile, axis), {1}) > 0;
  const Value filled = reduce(BinaryOp::max, select(is_filled, shapes, like(shapes, -1)), {0});
  const Value stays = is_filled | (filled < 0) | equal(ir::iota(shapes.shape()[1]), axis);
  shapes = select(stays, shapes, filled);
  return pile;
}

/// Takes parts of [outer, counts[i]] rows, one after the other. Gives the numbers of their rows in
/// the order of a concatenation on axis 1, as [outer, total].
Value interleaved_rows(const Value& counts, const Expr& outer, const Expr& total) {
  const Value ends = cumulate(BinaryOp::add, counts, 0);
  const Value marks = scatter_add(ir::zeros({DType::i64, {total + 1}}), ends, like(ends, 1), 0);
  const Value owners = cumulate(BinaryOp::add, slice(marks, 0, 0, total), 0);
  const Value starts = take(ends - counts, owners, 0);
  return starts * ir::from_extent(outer - 1) + ir::iota(total) +
         along(ir::iota(outer), 0, 2) * take(counts, owners, 0);
}

}  // namespace

bool is_ragged(const Layout& layout) {
  return std::ranges::count(layout.extents, std::optional<Expr>()) > 0;
}

Layout layout_of(const Value& x) { return {x.dtype(), {x.shape().begin(), x.shape().end()}}; }

Layout common_layout(const Layout& a, const Layout& b) {
  if (a.dtype != b.dtype) {
    fail("{} and {} meet where one dtype is needed", to_string(a.dtype), to_string(b.dtype));
  }
  if (a.extents.size() != b.extents.size()) {
    throw Undecided(fmt::format("a tensor's rank is {} or {}, which is known only at run time",
                                a.extents.size(), b.extents.size()));
  }
  Layout common = a;
  for (std::size_t axis = 0; axis < a.extents.size(); ++axis) {
    if (a.extents[axis] != b.extents[axis]) common.extents[axis].reset();
  }
  return common;
}

Pile pile_of(const Item& sequence, const Layout& layout) {
  if (const auto* pile = sequence.as<Pile>()) return relaid(*pile, layout);
  const auto& list = std::get<Values>(sequence.content);
  if (list.empty()) return empty_pile(layout);
  std::vector<Pile> piles;
  piles.reserve(list.size());
  for (const Value& x : list) piles.push_back(relaid(unstacked(unsqueeze(x, {0})), layout));
  return heaped(piles);
}

Pile pile_of(const Item& sequence) {
  if (const auto* pile = sequence.as<Pile>()) return *pile;
  const auto& list = std::get<Values>(sequence.content);
  if (list.empty()) fail("the sequence is empty");
  Layout layout = layout_of(list.front());
  for (const Value& x : list) layout = common_layout(layout, layout_of(x));
  return pile_of(sequence, layout);
}

Pile unstacked(const Value& x) {
  return {{x.dtype(), {x.shape().begin() + 1, x.shape().end()}}, {x}};
}

Item chained(const Item& first, const Item& second) {
  const auto* head = first.as<Values>();
  const auto* tail = second.as<Values>();
  if (head != nullptr && tail != nullptr) return Item(ir::joined(*head, *tail));
  if (head != nullptr && head->empty()) return second;
  if (tail != nullptr && tail->empty()) return first;
  const Pile a = pile_of(first);
  const Pile b = pile_of(second);
  const Layout layout = common_layout(a.layout, b.layout);
  return Item(heaped({relaid(a, layout), relaid(b, layout)}));
}

Pile part_of_pile(Call& call, const Pile& pile, const Expr& start, const Expr& count) {
  Pile part = pile;
  part.parts.back() = slice(pile.parts.back(), 0, start, count);
  if (!is_ragged(pile.layout)) return part;
  const Value sizes = reduce(BinaryOp::mul, pile.parts[1], {1});
  const Expr offset = total_of(call, slice(sizes, 0, 0, start), "offset");
  const Expr size = total_of(call, slice(sizes, 0, start, count), "size");
  part.parts[0] = slice(pile.parts[0], 0, offset, size);
  return part;
}

Value element_at(Call& call, const Pile& pile, const Value& position) {
  if (!is_ragged(pile.layout) && !call.known_extent(position)) {
    return take(pile.parts[0], position, 0);
  }
  const Value stated = cast(position, DType::i64);
  const Expr start = call.extent(
      select(stated < 0, stated + call.extent_value(pile.length()), stated), "position");
  call.require(Relation::less_equal, start + 1, pile.length(), "the position is out of range");
  const Value one = stacked(call, part_of_pile(call, pile, start, 1));
  return reshape(one, ir::rest_of(one.shape(), 1));
}

Value stacked(Call& call, const Pile& pile, const std::vector<Dimension>& stated) {
  Shape shape = {pile.length()};
  const bool is_stated = stated.size() == pile.layout.extents.size();
  for (int axis = 0; axis < std::ssize(pile.layout.extents); ++axis) {
    const std::int64_t if_empty = is_stated ? std::max<std::int64_t>(stated[axis].value, 0) : 0;
    shape.push_back(shared_extent(call, pile, axis, if_empty));
  }
  return reshape(pile.parts[0], shape);
}

Value concatenated(Call& call, const Pile& pile, int axis) {
  if (pile.layout.extents[axis]) {
    const Value all = stacked(call, pile);
    Shape shape = ir::rest_of(all.shape(), 1);
    shape[axis] = shape[axis] * pile.length();
    return reshape(move_axis(all, 0, axis), shape);
  }
  const Value counts = extents_on(pile, axis);
  const Pile fitted = with_placeholders_fitted(pile, axis);
  Shape shape;
  for (int i = 0; i < std::ssize(pile.layout.extents); ++i) {
    shape.push_back(i == axis ? total_of(call, counts, "total") : shared_extent(call, fitted, i));
  }
  const Expr outer = product(ir::first_of(shape, axis));
  if (outer == 1) return reshape(pile.parts[0], shape);
  const Value rows =
      reshape(pile.parts[0], {outer * shape[axis], product(ir::rest_of(shape, axis + 1))});
  return reshape(take(rows, interleaved_rows(counts, outer, shape[axis]), 0), shape);
}

}  // namespace plait::onnx
