// Ops that rearrange or repeat all of a tensor's elements.

#include <algorithm>

#include "base/text.hpp"
#include "formats/onnx/ops/math/formula.hpp"
#include "formats/onnx/ops/table.hpp"

namespace plait::onnx {
namespace {

/// `target` with its -1, if it has one, replaced by what the other extents leave of `total`.
Shape with_inferred(Shape target, const Expr& total) {
  const auto inferred = std::ranges::find(target, -1);
  if (inferred == target.end()) return target;
  *inferred = 1;
  const Expr others = product(target);
  if (others == 0) fail("the shape's -1 cannot be inferred beside an extent of 0");
  *inferred = floor_div(total, others);
  return target;
}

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
    return !is_undecided && product(with_inferred(target, total)) == total;
  };
  if (!fits(stated) && fits(copied)) return std::nullopt;
  for (std::size_t i = 0; i < copyable; ++i) {
    if (stated[i] == copied[i]) continue;
    if (!call.assumes(Relation::less_equal, min(copied[i], 1), stated[i],
                      "an entry of the shape that is computed from extents"))
      return std::nullopt;
  }
  return with_inferred(stated, total);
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
  Value x = call.input(0);
  const Shape repeats = call.extents(call.input(1), "repeats");
  require_length(repeats.size(), x.rank(), "repeats");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape copies = x.shape();
    copies.insert(copies.begin() + axis, repeats[axis]);
    Shape merged = x.shape();
    merged[axis] = merged[axis] * repeats[axis];
    x = reshape(broadcast_to(unsqueeze(x, {axis}), copies), merged);
  }
  return x;
}

/// How blocks of pixels and channels trade places.
struct Blocks {
  Expr size;
  /// Whether a block's position is the slower part of the channel's number.
  bool lead;
};

Blocks blocks_of(Call& call) {
  require_rank(call.input(0), 4, 4);
  return {positive_attribute(call, "blocksize"), call.choice("mode", {"DCR", "CRD"}) == "DCR"};
}

Value depth_to_space(Call& call) {
  const auto [size, lead] = blocks_of(call);
  const Value& x = call.input(0);
  const Shape& from = x.shape();
  const Expr channels = floor_div(from[1], size * size);
  const Shape depth = lead ? Shape{size, size, channels} : Shape{channels, size, size};
  const Value split = reshape(x, {from[0], depth[0], depth[1], depth[2], from[2], from[3]});
  const Value moved =
      permute(split, lead ? AxisList{0, 3, 4, 1, 5, 2} : AxisList{0, 1, 4, 2, 5, 3});
  return reshape(moved, {from[0], channels, from[2] * size, from[3] * size});
}

Value space_to_depth(Call& call) {
  const auto [size, lead] = blocks_of(call);
  const Value& x = call.input(0);
  const Shape& from = x.shape();
  const Expr height = floor_div(from[2], size);
  const Expr width = floor_div(from[3], size);
  const Value split = reshape(x, {from[0], from[1], height, size, width, size});
  const Value moved =
      permute(split, lead ? AxisList{0, 3, 5, 1, 2, 4} : AxisList{0, 1, 3, 5, 2, 4});
  return reshape(moved, {from[0], from[1] * size * size, height, width});
}

}  // namespace

OpRows reshaping_ops() {
  return {
      {"DepthToSpace", depth_to_space},
      {"Expand", expand},
      {"ExpandDims", expand_dims, microsoft_domain},
      {"Flatten", flatten},
      {"Identity", identity},
      {"MemcpyFromHost", identity},
      {"MemcpyToHost", identity},
      {"Reshape", reshape_op},
      {"SpaceToDepth", space_to_depth},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze_op},
  };
}

}  // namespace plait::onnx
