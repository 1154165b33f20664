// Ops that rearrange or repeat all of a tensor's elements.

#include "ops/movement/reshaping.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "formats/onnx/ops/arguments.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

/// Reshape's rules for 0 and -1, applied to entries that may be anything.
Shape general_target(Call& call, const Value& x, Values entries, bool zero_copies) {
  Value others = ir::from_extent(1);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    Value& entry = entries[i];
    if (zero_copies && i < x.shape().size()) {
      entry = select(equal(entry, 0), call.extent_value(x.shape()[i]), entry);
    }
    others = others * select(equal(entry, -1), like(entry, 1), entry);
  }
  const Value inferred = call.extent_value(x.type().elements()) / others;
  Shape shape;
  for (const Value& entry : entries) {
    shape.push_back(call.extent(select(equal(entry, -1), inferred, entry), "shape"));
  }
  return shape;
}

/// Reshape's rules for entries that are expressions. One that turns out 0 at run time copies the
/// input's extent, but a shape that says so would slow every later kernel. So the entry is taken at
/// its word and checked at run time, unless it is the copy that fits the input.
std::optional<Shape> plain_target(Call& call, const Value& x, Shape stated, bool zero_copies) {
  if (std::ranges::count(stated, -1) > 1) fail("the shape {} has two -1s", bracketed(stated));
  const std::size_t copyable = zero_copies ? std::min(stated.size(), x.shape().size()) : 0;
  Shape copied = stated;
  for (std::size_t i = 0; i < copyable; ++i) {
    if (stated[i] == 0) stated[i] = x.shape()[i];
    if (!prove_different(copied[i], 0)) copied[i] = x.shape()[i];
  }
  const Expr total = x.type().elements();
  const auto fits = [&](const Shape& target) {
    const bool is_undecided = std::ranges::count(target, -1) > 0 && product(target) == 0;
    return !is_undecided && product(ops::with_inferred_extent(target, total)) == total;
  };
  if (!fits(stated) && fits(copied)) return std::nullopt;
  for (std::size_t i = 0; i < copyable; ++i) {
    if (stated[i] == copied[i]) continue;
    if (!call.assumes(Relation::less_equal, min(copied[i], 1), stated[i],
                      "an entry of the shape that is computed from extents"))
      return std::nullopt;
  }
  return ops::with_inferred_extent(stated, total);
}

Value reshape_op(Call& call) {
  const Value& x = call.input(0);
  const bool zero_copies = !call.flag("allowzero");
  const Values entries = call.items(call.input(1), "shape");
  Shape stated;
  for (const Value& entry : entries) {
    if (const std::optional<Expr> known = call.known_extent(entry)) stated.push_back(*known);
  }
  std::optional<Shape> target;
  if (stated.size() == entries.size()) target = plain_target(call, x, stated, zero_copies);
  return reshape(x, target ? *target : general_target(call, x, entries, zero_copies));
}

Items identity(Call& call) {
  if (call.input_count() == 0) fail("input 0 is missing");
  return {call.item(0)};
}

Value flatten(Call& call) {
  const Value& x = call.input(0);
  const std::int64_t stated = call.integer("axis", 1);
  const int axis = stated == x.rank() ? x.rank() : settle_axis(stated, x.rank());
  return reshape(
      x, {product(extents_between(x, 0, axis)), product(extents_between(x, axis, x.rank()))});
}

/// Whether a Squeeze without axes removes an axis of this extent.
bool is_squeezed(Call& call, const Expr& extent) {
  constexpr std::string_view why = "without axes, the rank depends on whether an extent is 1";
  const Expr distance = max(extent - 1, 1 - extent);
  if (!call.depends_on_data(distance) || prove_different(extent, 1)) {
    if (call.suppose(min(distance, 1), 1) == 0) return true;
    call.require(Relation::less_equal, 1, distance, why);
    return false;
  }
  if (const std::optional<bool> taken = call.next_branch()) return *taken;
  const Value is_one = equal(ir::from_extent(extent), 1);
  call.try_to_fork(is_one);
  return !call.assumes(Relation::less_equal, 1, distance, why) && call.decide(is_one, why) != 0;
}

Value squeeze(Call& call) {
  const Value& x = call.input(0);
  AxisList axes;
  if (const auto list = call.optional_list("axes", 1, 13)) {
    axes = settle_axes(call.constants(*list, "axes"), x.rank());
  }
  const bool finds_axes = axes.empty();
  for (int axis = 0; finds_axes && axis < x.rank(); ++axis) {
    if (is_squeezed(call, x.shape()[axis])) axes.push_back(axis);
  }
  for (const int axis : axes) {
    call.require(Relation::equal, x.shape()[axis], 1, "the extent of an axis to remove");
  }
  return reshape(x, ir::pick(x.shape(), ir::other_axes(x.rank(), axes)));
}

Value unsqueeze_op(Call& call) {
  const Value& x = call.input(0);
  const Integers axes = call.constants(call.list("axes", 1, 13), "axes");
  return unsqueeze(x, settle_axes(axes, x.rank() + static_cast<int>(axes.size())));
}

Value expand_dims(Call& call) {
  const Value& x = call.input(0);
  return unsqueeze(x, settle_axes(call.constants(single(call.input(1)), "axis"), x.rank() + 1));
}

Value transpose(Call& call) {
  const Value& x = call.input(0);
  if (call.has("perm")) return permute(x, settle_axes(call.integers("perm"), x.rank()));
  AxisList order = ir::axis_range(0, x.rank());
  std::ranges::reverse(order);
  return permute(x, order);
}

Value expand(Call& call) {
  const Value& x = call.input(0);
  const Shape wanted = call.extents(call.input(1), "shape");
  const Shape shape = ir::broadcast_shape(x.shape(), wanted);
  const std::size_t skipped = shape.size() - wanted.size();
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    call.require(Relation::equal_or_one, wanted[i], shape[skipped + i],
                 fmt::format("entry {} of shape", i));
  }
  return broadcast_to(x, shape);
}

Value tile(Call& call) {
  const Value& x = call.input(0);
  return ops::tile(x, call.extents(call.input(1), "repeats"));
}

template <Value (*rearrange)(const Value&, const Expr&, ops::BlockOrder)>
Value block_op(Call& call) {
  using enum ops::BlockOrder;
  const Value& x = call.input(0);
  const Expr size = positive_attribute(call, "blocksize");
  return rearrange(x, size,
                   call.option<ops::BlockOrder>(
                       "mode", {{"DCR", block_then_channel}, {"CRD", channel_then_block}}));
}

}  // namespace

OpRows reshaping_ops() {
  return {
      {"DepthToSpace", block_op<ops::depth_to_space>},
      {"Expand", expand},
      {"ExpandDims", expand_dims, microsoft_domain},
      {"Flatten", flatten},
      {"Identity", identity},
      {"MemcpyFromHost", identity},
      {"MemcpyToHost", identity},
      {"Reshape", reshape_op},
      {"SpaceToDepth", block_op<ops::space_to_depth>},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze_op},
  };
}

}  // namespace plait::onnx
