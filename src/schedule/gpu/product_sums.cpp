#include "schedule/gpu/product_sums.hpp"

namespace plait::schedule::gpu {

ProductSums::ProductSums(KernelWriter& writer, const ProductShape& shape, Walk rows,
                         const Expr& copies)
    : writer_(writer),
      shape_(shape),
      rows_(std::move(rows)),
      copies_(writer.on_host(copies)),
      dtype_(widened(shape.value.dtype())) {
  if (copies != 0) scratch_ = writer.scratch(dtype_, copies * shape.value.type().elements());
}

void ProductSums::finish(const Place& place, Register sums) {
  loop::Builder& builder = writer_.builder;
  const Strip strip = strip_at(place);
  const Index batch = position_in(builder, shape_.batch, place.batch);
  const Index index = shape_.result_index(batch, rows_.at(builder, place.row),
                                          place.vector * vector_lanes + lane_of(strip));
  Evaluator(writer_).within(strip).finish_anchor(index, builder.cast(sums, shape_.value.dtype()));
}

void ProductSums::store(const Expr& copy, const Place& place, Register sums) {
  const Strip strip = strip_at(place);
  writer_.builder.store(address(copy, place, strip), sums, strip.mask);
}

Expr ProductSums::emit_finishing() {
  loop::Builder& builder = writer_.builder;
  const Shape grid = {product(shape_.batch), rows_.count(), vectors()};
  const Expr groups = for_each_item(writer_, product(grid), [&](const Expr& number) {
    const Index at = position_in(builder, grid, number);
    const Place place = {at[0], at[1], at[2]};
    const Strip strip = strip_at(place);
    const Register zeros = builder.literal(traits(dtype_).zero, vector_lanes);
    finish(place, fold(writer_, BinaryOp::add, zeros, copies_, [&](const Expr& copy) {
             return builder.load(address(copy, place, strip), vector_lanes, strip.mask);
           }));
  });
  return groups * min(copies_, 1);
}

Strip ProductSums::strip_at(const Place& place) {
  loop::Builder& builder = writer_.builder;
  Strip strip = new_strip(builder, vector_lanes);
  if (mod(shape_.columns, vector_lanes) == 0) return strip;
  const Register columns =
      builder.index(place.vector * vector_lanes + lane_of(strip), vector_lanes);
  strip.mask = builder.compare(CompareOp::less, columns, builder.index(shape_.columns));
  return strip;
}

loop::Address ProductSums::address(const Expr& copy, const Place& place, const Strip& strip) const {
  const Expr row = (copy * product(shape_.batch) + place.batch) * rows_.count() + place.row;
  return {scratch_, row * shape_.columns + place.vector * vector_lanes + lane_of(strip)};
}

}  // namespace plait::schedule::gpu
