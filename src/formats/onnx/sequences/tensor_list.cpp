#include "formats/onnx/sequences/tensor_list.hpp"

#include <algorithm>

#include "formats/onnx/errors.hpp"
#include "formats/onnx/ops/arguments.hpp"

namespace plait::onnx {
namespace {

/// i64[length, rank], for `length` elements of one shape.
Value shape_table(const Expr& length, const Shape& shape) {
  Values extents;
  extents.reserve(shape.size());
  for (const Expr& extent : shape) extents.push_back(reshape(ir::from_extent(extent), {1}));
  return broadcast_to(concat(extents, 0), {length, std::ssize(shape)});
}

TensorList relaid(const TensorList& tensor_list, const Layout& layout) {
  if (is_ragged(tensor_list.layout) || !is_ragged(layout)) return {layout, tensor_list.parts};
  const Value& x = tensor_list.parts.front();
  return {layout,
          {reshape(x, {x.type().elements()}),
           shape_table(tensor_list.length(), ir::rest_of(x.shape(), 1))}};
}

TensorList empty_tensor_list(const Layout& layout) {
  Shape shape = {0};
  for (const std::optional<Expr>& extent : layout.extents) shape.push_back(extent.value_or(0));
  return relaid(unstacked(ir::zeros({layout.dtype, shape})), layout);
}

/// For one or more tensor lists of one layout.
TensorList heaped(const std::vector<TensorList>& tensor_lists) {
  TensorList whole = tensor_lists.front();
  for (std::size_t i = 0; i < whole.parts.size(); ++i) {
    Values parts;
    parts.reserve(tensor_lists.size());
    for (const TensorList& tensor_list : tensor_lists) parts.push_back(tensor_list.parts[i]);
    whole.parts[i] = concat(parts, 0);
  }
  return whole;
}

/// The extent of each element of a ragged tensor list.
Value extents_on(const TensorList& tensor_list, int axis) {
  return reshape(slice(tensor_list.parts[1], 1, axis, 1), {tensor_list.length()});
}

Expr total_of(Call& call, const Value& counts, std::string_view what) {
  return call.extent(reduce(BinaryOp::add, counts, {0}), what);
}

/// The extent that all elements must have.
Expr shared_extent(Call& call, const TensorList& tensor_list, int axis, std::int64_t if_empty = 0) {
  if (const std::optional<Expr>& known = tensor_list.layout.extents[axis]) return *known;
  const Value extents = extents_on(tensor_list, axis);
  const Value greatest = reduce(BinaryOp::max, extents, {0});
  const Value most = select(greatest < 0, ir::from_extent(if_empty), greatest);
  const Expr least = call.extent(min(reduce(BinaryOp::min, extents, {0}), most), "least");
  // Depending on `least`, the extent is checked before anything can use it.
  Expr extent = call.extent(max(most, ir::from_extent(least)), "greatest");
  call.require(Relation::equal, least, extent, fmt::format("axis {} of the tensors to join", axis));
  return extent;
}

/// `tensor list`, with the elements that are empty on `axis` taking their other extents from those
/// that are not, as `concat_parts` allows.
TensorList with_placeholders_fitted(TensorList tensor_list, int axis) {
  Value& shapes = tensor_list.parts[1];
  const Value is_filled = unsqueeze(extents_on(tensor_list, axis), {1}) > 0;
  const Value filled = reduce(BinaryOp::max, select(is_filled, shapes, like(shapes, -1)), {0});
  const Value stays = is_filled | (filled < 0) | equal(ir::iota(shapes.shape()[1]), axis);
  shapes = select(stays, shapes, filled);
  return tensor_list;
}

/// Takes parts of [outer, counts[i]] rows, one after the other. Gives the numbers of their rows in
/// the order of a concatenation on axis 1, as [outer, total].
Value interleaved_rows(const Value& counts, const Expr& outer, const Expr& total) {
  const Value ends = cumulate(BinaryOp::add, counts, 0);
  const Value boundaries =
      scatter_add(ir::zeros({DType::i64, {total + 1}}), ends, like(ends, 1), 0);
  const Value owners = cumulate(BinaryOp::add, slice(boundaries, 0, 0, total), 0);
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

TensorList tensor_list_of(const Item& sequence, const Layout& layout) {
  if (const auto* tensor_list = sequence.as<TensorList>()) return relaid(*tensor_list, layout);
  const auto& list = std::get<Values>(sequence.content);
  if (list.empty()) return empty_tensor_list(layout);
  if (sequence.split && is_ragged(layout)) return {layout, tensor_list_of(*sequence.split).parts};
  std::vector<TensorList> tensor_lists;
  tensor_lists.reserve(list.size());
  for (const Value& x : list) tensor_lists.push_back(relaid(unstacked(unsqueeze(x, {0})), layout));
  return heaped(tensor_lists);
}

TensorList tensor_list_of(const Item& sequence) {
  if (const auto* tensor_list = sequence.as<TensorList>()) return *tensor_list;
  const auto& list = std::get<Values>(sequence.content);
  if (list.empty()) fail("the sequence is empty");
  Layout layout = layout_of(list.front());
  for (const Value& x : list) layout = common_layout(layout, layout_of(x));
  return tensor_list_of(sequence, layout);
}

TensorList tensor_list_of(const Split& split) {
  const auto& [x, axis, lengths, starts, size] = split;
  Layout layout = layout_of(x);
  layout.extents[axis].reset();
  const Value shapes = select(equal(ir::iota(x.rank()), axis), unsqueeze(lengths, {1}),
                              shape_table(lengths.shape()[0], x.shape()));
  const Expr outer = product(ir::first_of(x.shape(), axis));
  if (outer == 1) return {layout, {as_list(x), shapes}};
  const Value places = as_list(interleaved_rows(lengths, outer, x.shape()[axis]));
  const Expr& count = places.shape()[0];
  const Value sources = scatter_add(ir::zeros(places.type()), places, ir::iota(count), 0);
  const Value rows = reshape(x, {count, product(ir::rest_of(x.shape(), axis + 1))});
  return {layout, {as_list(take(rows, sources, 0)), shapes}};
}

TensorList unstacked(const Value& x) {
  return {{x.dtype(), {x.shape().begin() + 1, x.shape().end()}}, {x}};
}

Item chained(const Item& first, const Item& second) {
  const auto* head = first.as<Values>();
  const auto* tail = second.as<Values>();
  if (head != nullptr && tail != nullptr) return Item(ir::joined(*head, *tail));
  if (head != nullptr && head->empty()) return second;
  if (tail != nullptr && tail->empty()) return first;
  const TensorList a = tensor_list_of(first);
  const TensorList b = tensor_list_of(second);
  const Layout layout = common_layout(a.layout, b.layout);
  return Item(heaped({relaid(a, layout), relaid(b, layout)}));
}

TensorList part_of_list(Call& call, const TensorList& tensor_list, const Expr& start,
                        const Expr& count) {
  TensorList part = tensor_list;
  part.parts.back() = slice(tensor_list.parts.back(), 0, start, count);
  if (!is_ragged(tensor_list.layout)) return part;
  const Value sizes = reduce(BinaryOp::mul, tensor_list.parts[1], {1});
  const Expr offset = total_of(call, slice(sizes, 0, 0, start), "offset");
  const Expr size = total_of(call, slice(sizes, 0, start, count), "size");
  part.parts[0] = slice(tensor_list.parts[0], 0, offset, size);
  return part;
}

Expr settle_position(Call& call, const Value& position, const Expr& length, int room) {
  Expr settled = call.extent(select(position < 0, position + call.extent_value(length), position),
                             "position", std::nullopt);
  call.require(Relation::less_equal, 0, settled, "the position is out of range");
  call.require(Relation::less_equal, settled + room, length, "the position is out of range");
  return settled;
}

Value element_at(Call& call, const TensorList& tensor_list, const Value& position) {
  const Value& contents = tensor_list.parts[0];
  if (!is_ragged(tensor_list.layout) && !call.known_extent(position)) {
    return take(contents, position, 0);
  }
  const Expr place = settle_position(call, position, tensor_list.length(), 1);
  if (!is_ragged(tensor_list.layout)) {
    return reshape(slice(contents, 0, place, 1), ir::rest_of(contents.shape(), 1));
  }
  const auto look_up = [&](const Value& list, std::string_view what) {
    return call.extent(single(slice(list, 0, place, 1)), what);
  };
  Shape shape;
  for (const std::optional<Expr>& extent : tensor_list.layout.extents) {
    const int axis = static_cast<int>(shape.size());
    shape.push_back(extent ? *extent : look_up(extents_on(tensor_list, axis), "extent"));
  }
  // A loop that only reads the list sums the sizes once, before its first step.
  const Value sizes = reduce(BinaryOp::mul, tensor_list.parts[1], {1});
  const Expr offset = look_up(cumulate(BinaryOp::add, sizes, 0) - sizes, "offset");
  return reshape(slice(contents, 0, offset, product(shape)), shape);
}

Value stacked(Call& call, const TensorList& tensor_list, const std::vector<Dimension>& stated) {
  Shape shape = {tensor_list.length()};
  const bool is_stated = stated.size() == tensor_list.layout.extents.size();
  for (int axis = 0; axis < std::ssize(tensor_list.layout.extents); ++axis) {
    const std::int64_t if_empty = is_stated ? std::max<std::int64_t>(stated[axis].value, 0) : 0;
    shape.push_back(shared_extent(call, tensor_list, axis, if_empty));
  }
  return reshape(tensor_list.parts[0], shape);
}

Value concatenated(Call& call, const TensorList& tensor_list, int axis) {
  if (tensor_list.layout.extents[axis]) {
    const Value all = stacked(call, tensor_list);
    Shape shape = ir::rest_of(all.shape(), 1);
    shape[axis] = shape[axis] * tensor_list.length();
    return reshape(move_axis(all, 0, axis), shape);
  }
  const Value counts = extents_on(tensor_list, axis);
  const TensorList fitted = with_placeholders_fitted(tensor_list, axis);
  Shape shape;
  for (int i = 0; i < std::ssize(tensor_list.layout.extents); ++i) {
    shape.push_back(i == axis ? total_of(call, counts, "total") : shared_extent(call, fitted, i));
  }
  const Expr outer = product(ir::first_of(shape, axis));
  if (outer == 1) return reshape(tensor_list.parts[0], shape);
  const Value rows =
      reshape(tensor_list.parts[0], {outer * shape[axis], product(ir::rest_of(shape, axis + 1))});
  return reshape(take(rows, interleaved_rows(counts, outer, shape[axis]), 0), shape);
}

}  // namespace plait::onnx
