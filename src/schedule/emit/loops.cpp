#include "schedule/emit/loops.hpp"

namespace plait::schedule {
namespace {

void nest_from(loop::Builder& builder, const Shape& extents, const std::vector<Range>& box,
               const Index& outer, const std::function<void(const Index&)>& body) {
  const std::size_t axis = outer.size();
  if (axis == extents.size()) {
    body(outer);
    return;
  }
  builder.repeat(box[axis].begin, box[axis].end, [&](const Expr& position) {
    nest_from(builder, extents, box,
              ir::joined(outer, {known_below(builder, position, extents[axis])}), body);
  });
}

}  // namespace

Expr known_below(loop::Builder& builder, const Expr& position, const Expr& extent) {
  if (extent == 1) return 0;
  const bool is_simple = position.constant() || position.symbol();
  if (is_simple && prove_less(position, extent)) return position;
  const Symbol symbol = Symbol::index("i", extent);
  builder.bind(symbol, builder.index(position));
  return symbol;
}

Index position_in(loop::Builder& builder, const Shape& shape, const Expr& offset) {
  Index index = unflatten(shape, offset);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    index[axis] = known_below(builder, index[axis], shape[axis]);
  }
  return index;
}

Register is_within(loop::Builder& builder, const Expr& position, const Expr& extent) {
  // As unsigned numbers, negative positions are beyond the end too.
  const auto as_unsigned = [&](const Expr& value) {
    return builder.bitcast(builder.index(value), DType::u64);
  };
  const Register left = as_unsigned(position);
  return builder.compare(CompareOp::less, left, as_unsigned(extent));
}

void for_each_point(loop::Builder& builder, const Shape& extents, const std::vector<Range>& box,
                    const std::function<void(const Index&)>& body) {
  nest_from(builder, extents, box, {}, body);
}

void for_each_point(loop::Builder& builder, const Shape& extents,
                    const std::function<void(const Index&)>& body) {
  std::vector<Range> box;
  for (const Expr& extent : extents) box.push_back({0, extent});
  for_each_point(builder, extents, box, body);
}

int lanes_for(const Expr& extent, int lanes) {
  while (lanes > 1 && extent.bounds().highest <= lanes / 2) lanes /= 2;
  return lanes;
}

void for_each_vector(loop::Builder& builder, const Expr& extent, int lanes, const Range& vectors,
                     const std::function<void(const Expr&, const Strip&)>& body) {
  const Expr whole = floor_div(extent, lanes);
  const Expr left_over = mod(extent, lanes);
  Strip strip = {.lanes = lanes};
  Expr lane = 0;
  if (lanes > 1) lane = strip.varying.emplace_back(builder.lanes(lanes));

  builder.repeat(
      vectors.begin, left_over == 0 ? vectors.end : min(vectors.end, whole),
      [&](const Expr& vector) { body(known_below(builder, vector, whole) * lanes + lane, strip); });
  if (left_over == 0) return;
  builder.when_less(whole, vectors.end, [&] {
    strip.mask =
        builder.compare(CompareOp::less, builder.index(lane, lanes), builder.index(left_over));
    body(builder.let(whole) * lanes + lane, strip);
  });
}

void for_each_vector(loop::Builder& builder, const Expr& extent, int lanes,
                     const std::function<void(const Expr&, const Strip&)>& body) {
  for_each_vector(builder, extent, lanes, {0, ceil_div(extent, lanes)}, body);
}

}  // namespace plait::schedule
