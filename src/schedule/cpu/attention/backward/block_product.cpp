#include "schedule/cpu/attention/backward/block_product.hpp"

#include "schedule/cpu/algorithms/procedures.hpp"

namespace plait::schedule::cpu {
namespace {

void write_block_product(loop::Builder& builder, int lanes, const BlockProduct& product) {
  const TileRows& left = product.left;
  const auto multiply = [&](const Expr& row, const Expr& column, int vectors) {
    const loop::Buffer result = builder.alias(
        DType::f32, {product.result.start.buffer, row * product.result.stride + column});
    const Expr lane = builder.lanes(vectors * lanes);
    multiply_in_registers(
        builder, {{left.start.buffer, row * left.row_stride}, left.row_stride, left.step_stride},
        {{product.right.start.buffer, column}, product.right.stride},
        {product.height, vectors, lanes}, product.steps, [&](int i, Register sums) {
          const loop::Address place = {result, product.result.stride * i + lane};
          if (product.row_scales) {
            const Register scale = builder.load({*product.row_scales, row + i}, sums.lanes);
            const Register before =
                product.adds ? builder.load(place, sums.lanes) : builder.literal(scale, 0);
            sums = builder.multiply_add(builder.cast(sums, DType::f32), scale, before);
          } else if (product.adds) {
            sums = builder.binary(BinaryOp::add, builder.load(place, sums.lanes), sums);
          }
          builder.store(place, sums);
        });
  };
  const Expr vectors = ceil_div(product.columns, lanes);
  builder.repeat(ceil_div(product.rows, product.height), [&](const Expr& tile) {
    const Expr row = tile * product.height;
    builder.repeat(floor_div(vectors, 2),
                   [&](const Expr& pair) { multiply(row, pair * 2 * lanes, 2); });
    builder.when_less(0, mod(vectors, 2), [&] { multiply(row, (vectors - 1) * lanes, 1); });
  });
}

}  // namespace

void multiply_block(KernelWriter& writer, int lanes, const BlockProduct& product) {
  BlockProduct inner = product;
  std::vector<Expr*> sizes = {&inner.left.row_stride,
                              &inner.left.step_stride,
                              &inner.right.stride,
                              &inner.result.stride,
                              &inner.rows,
                              &inner.columns,
                              &inner.steps};
  std::erase_if(sizes, [](const Expr* size) { return size->constant().has_value(); });
  std::vector<Expr> integers;
  integers.reserve(sizes.size());
  for (const Expr* size : sizes) integers.push_back(as_any_size(writer.builder, *size));
  std::vector buffers = {product.left.start, product.right.start, product.result.start};
  if (product.row_scales) buffers.push_back({*product.row_scales, 0});
  call_procedure(writer.library, writer.builder, "block_product", buffers, integers,
                 [&](Procedure& helper) {
                   for (std::size_t i = 0; i < sizes.size(); ++i) *sizes[i] = helper.integers[i];
                   inner.left.start = {helper.buffers[0], 0};
                   inner.right.start = {helper.buffers[1], 0};
                   inner.result.start = {helper.buffers[2], 0};
                   if (product.row_scales) inner.row_scales = helper.buffers[3];
                   write_block_product(helper.builder, lanes, inner);
                 });
}

}  // namespace plait::schedule::cpu
