// A contraction is plain if each operand is a batch of matrices in memory, by rows or by columns.

#include <algorithm>
#include <ranges>

#include "runtime/abi.hpp"
#include "schedule/gpu/generators.hpp"
#include "schedule/gpu/operand_tile.hpp"
#include "schedule/gpu/product_sums.hpp"
#include "schedule/plan/memory_plan.hpp"

namespace plait::schedule::gpu {
namespace {

/// Below this, the launch that the epilogue then needs costs more than the library saves.
constexpr double least_multiply_adds = 1 << 22;
constexpr std::int64_t least_side = 16;
/// What a side counts as if it may well be any size.
constexpr std::int64_t open_side = 64;

constexpr std::size_t blas_buffers = 3;
constexpr std::size_t blas_integers =
    sizeof(runtime::BlasProduct) / sizeof(std::int64_t) - blas_buffers;

/// The step in `offset` from one point of a box to the next, if it is always the same.
std::optional<Expr> even_stride(const Expr& offset, const Index& symbols) {
  std::optional<Expr> first;
  Expr points = 1;
  for (const Expr& position : symbols | std::views::reverse) {
    const std::optional<Symbol> axis = position.symbol();
    if (!axis) continue;
    const std::optional<Expr> stride = stride_of(offset, *axis);
    if (!stride || (first && *stride != *first * points)) return std::nullopt;
    if (!first) first = stride;
    points = points * *axis->end();
  }
  return first.value_or(0);
}

Expr at_origin(const Expr& offset, const Index& symbols) {
  sym::Substitution zeros;
  for (const Symbol& symbol : symbols_in(symbols)) zeros.emplace(symbol, 0);
  return substitute(offset, zeros);
}

/// The fields of a `runtime::BlasProduct::Operand`, for a matrix of `rows` by `columns`.
std::optional<Shape> as_matrix(const Factor& factor, const Index& rows, const Index& columns) {
  const Expr offset = factor.element.offset();
  const Index all = ir::joined(factor.batch_symbols, ir::joined(rows, columns));
  const std::optional<Expr> batch_stride = even_stride(offset, factor.batch_symbols);
  for (const int is_column_major : {0, 1}) {
    const Index& inner = is_column_major != 0 ? rows : columns;
    const std::optional<Expr> stride = even_stride(offset, is_column_major != 0 ? columns : rows);
    Expr length = 1;
    for (const Symbol& axis : symbols_in(inner)) length = length * *axis.end();
    if (batch_stride && prove_less_equal(0, *batch_stride) && stride &&
        even_stride(offset, inner) == Expr(1) && prove_less_equal(length, *stride)) {
      return Shape{at_origin(offset, all), is_column_major, max(*stride, 1), *batch_stride};
    }
  }
  return std::nullopt;
}

bool is_large(const ProductShape& shape) {
  double multiply_adds = likely_count(product(shape.batch));
  for (const Expr& side : {product(shape.rows), shape.columns, product(shape.depth)}) {
    const std::int64_t size =
        std::max(likely(side), may_well_reach(side, open_side) ? open_side : 0);
    if (size < least_side) return false;
    multiply_adds *= static_cast<double>(size);
  }
  return multiply_adds >= least_multiply_adds;
}

/// Where the result starts in the root's memory, if it is the root and lies there as it is. The
/// library goes on after a kernel has failed, so it must not write over a parameter.
std::optional<std::pair<Value, Expr>> place_without_epilogue(const KernelWriter& writer,
                                                             const Plan& plan) {
  const Kernel& kernel = writer.kernel;
  if (without_reshapes(kernel.root) != kernel.anchor || kernel.outputs.size() > 1)
    return std::nullopt;
  const Element element = writer.locate(kernel.root, kernel.index);
  if (plan.overwritten.contains(element.value) ||
      even_stride(element.offset(), kernel.index) != Expr(1))
    return std::nullopt;
  return std::pair(element.value, at_origin(element.offset(), kernel.index));
}

loop::Routine blas_routine() {
  loop::Routine routine = {.kind = loop::Routine::Kind::blas, .name = "blas"};
  loop::Builder builder;
  while (routine.buffers.size() < blas_buffers)
    routine.buffers.push_back(builder.new_buffer(DType::f32));
  while (routine.integers.size() < loop::implicit_kernel_integers + blas_integers) {
    routine.integers.push_back(Symbol::bounded("n"));
  }
  return routine;
}

}  // namespace

bool try_to_add_blas_product(Launcher& launcher) {
  const ProductShape shape(launcher.kernel.anchor.value());
  if (!launcher.target.has_blas || shape.value.as<ir::Contract>() == nullptr ||
      shape.value.dtype() != DType::f32 || !is_large(shape)) {
    return false;
  }
  const KernelWriter writer = launcher.new_writer();
  const Factor left(writer, shape, Factor::Side::left);
  const Factor right(writer, shape, Factor::Side::right);
  const std::optional<Shape> a = as_matrix(left, left.own_symbols, left.depth_symbols);
  const std::optional<Shape> b = as_matrix(right, right.depth_symbols, right.own_symbols);
  if (!a || !b || !writer.is_stored(left.element.value) || !writer.is_stored(right.element.value)) {
    return false;
  }

  const Plan& plan = launcher.plan;
  const auto direct = place_without_epilogue(writer, plan);
  KernelLaunch& launch = launcher.launches.emplace_back();
  launch.routine = launcher.library.helper("blas", blas_routine);
  launch.buffers = {plan.home_of(left.element.value), plan.home_of(right.element.value)};
  launch.integers =
      ir::joined(ir::joined(*a, *b), {direct ? direct->second : 0, product(shape.batch),
                                      product(shape.rows), shape.columns, product(shape.depth)});
  launch.tasks = min(shape.value.type().elements(), 1);
  if (direct) {
    launch.buffers.push_back(direct->first);
    return true;
  }
  launch.scratch_bytes = aligned_bytes(shape.value.type());
  launcher.add("epilogue", [&](KernelWriter& next) {
    return ProductSums(next, shape, Walk(shape.rows), 1).emit_finishing();
  });
  return true;
}

}  // namespace plait::schedule::gpu
