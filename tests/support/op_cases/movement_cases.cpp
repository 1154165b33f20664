#include "ir/decomposable/update_slice.hpp"
#include "support/op_cases/op_cases.hpp"

namespace plait::test {
namespace {

using namespace ir;

/// Elements that differ from their neighbours, so that a wrong place shows.
const Fill varied = integers(-100, 100);

Value block(TrialBuilder& t, DType dtype) {
  return t.input(dtype, {t.size(0), t.size(1), t.size(2)}, varied);
}

void each_move(TrialBuilder& t, DType dtype) {
  const Value x = block(t, dtype);
  const Value fill = t.input(dtype, {}, varied);
  t.result(reshape(x, {t.size(2), t.size(0) * t.size(1)}));
  t.result(broadcast_to(unsqueeze(x, {2}), {t.size(0), t.size(1), 3, t.size(2)}));
  t.result(permute(x, {2, 0, 1}));
  t.result(pad(x, {0, 1, 2}, {1, 0, 3}, fill));
  t.result(slice(x, 2, t.size(2) - 1, ceil_div(t.size(2), 2), -2));
  t.result(concat({x, block(t, dtype)}, 2));
}

void leaves(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0)});
  const Value table = t.weights(dtype, {3, 5}, varied);
  t.result(x);
  t.result(x);
  t.result(table);
  t.result(permute(table, {1, 0}));
  t.result(full({t.size(0), 2}, Scalar::from_integer(dtype, 7)));
  t.result(cast(iota(t.size(0) + 2), dtype));
  t.result(cast(from_extent(floor_div(t.size(0) - 3, 2) * mod(t.size(0), 4)), dtype));
}

void permutations(TrialBuilder& t, DType dtype) {
  const Value x = block(t, dtype);
  for (const AxisList& order : {AxisList{0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 1, 0}}) {
    t.result(permute(x, order));
  }
}

void chains_of_views(TrialBuilder& t, DType dtype) {
  const Expr a = t.size(0);
  const Expr b = t.size(1);
  const Expr c = t.size(2);
  const Value x = block(t, dtype);
  const Value flat = reshape(permute(x, {2, 0, 1}), {a * b * c});
  t.result(flat);
  t.result(permute(reshape(flat, {b, c * a}), {1, 0}));
  t.result(slice(flat, 0, 1, floor_div(a * b * c, 3), 3));
  t.result(reshape(broadcast_to(unsqueeze(x, {3}), {a, b, c, 2}), {a, b, 2 * c}));
  const Value heads = reshape(t.input(dtype, {a, b, 24}, varied), {a, b, 3, 8});
  t.result(reshape(permute(heads, {0, 2, 1, 3}), {3 * a, b, 8}));
}

void slices(TrialBuilder& t, DType dtype) {
  const Value x = block(t, dtype);
  for (const int axis : {0, 2}) {
    const Expr n = t.size(axis);
    t.result(slice(x, axis, 1, max(n - 2, 0)));
    t.result(slice(x, axis, n - 1, n, -1));
    t.result(slice(x, axis, 1, floor_div(n + 1, 3), 3));
  }
  t.result(slice(x, 2, 0, min(t.size(2), 2), max(t.size(2) - 1, 1)));
}

void pads(TrialBuilder& t, DType dtype) {
  const Value x = block(t, dtype);
  const Value zero = scalar(dtype, 0);
  const Value padded = pad(x, {1, 0, 9}, {0, 2, 9}, scalar(dtype, 5));
  t.result(padded);
  t.result(pad(padded, {-1, 1, -11}, {1, -2, 2}, zero));
  t.result(pad(x, {0, -1, 3}, {0, 1, -2}, zero));
  t.result(pad(x, {0, t.size(0), t.size(1)}, {0, 0, mod(-t.size(2), 8)}, zero));
  // The fill must not pass through the producer.
  t.result(pad(x + scalar(dtype, 1), {0, 0, 1}, {0, 1, 1}, zero) * scalar(dtype, 2));
}

void concatenations(TrialBuilder& t, DType dtype) {
  const Value x = block(t, dtype);
  const Value y = block(t, dtype);
  for (const int axis : {0, 1, 2}) t.result(concat({x, -y, x}, axis));
  const Value column = t.input(dtype, {t.size(0), t.size(1), 1}, varied);
  const Value nothing = t.input(dtype, {t.size(0), t.size(1), 0});
  const Value wide = concat({column, nothing, concat({x, column}, 2), y}, 2);
  t.result(wide + wide);
  t.result(slice(wide, 2, 1, t.size(2) + 1));
  t.result(reshape(concat({unsqueeze(x, {3}), unsqueeze(y, {3})}, 3),
                   {t.size(0), t.size(1), 2 * t.size(2)}));
}

void gathers(TrialBuilder& t, DType dtype) {
  const Expr rows = t.size(0) + 1;
  const Expr columns = t.size(1) + 1;
  const Expr count = t.size(2);
  const Value x = t.input(dtype, {rows, columns}, varied);
  const auto indices = [&](const Shape& shape, const Expr& extent) {
    return t.input(DType::i64, shape, integers(-extent, extent - 1));
  };
  t.result(take(x, indices({2, count}, rows), 0));
  t.result(make(Gather{1}, {x, indices({rows, count}, columns)}));
  if (dtype != DType::f32) return;
  t.result(make(Gather{0}, {x, indices({count, columns}, rows)}));
  t.result(take(x, indices({}, columns), 1));
  t.result(take(-x, from_extent(columns - 1) - iota(columns), 1));
  t.result(take(t.weights(dtype, {11, 24}, varied), indices({count}, 11), 0) * scalar(dtype, 2));
  // In the padding, the index is not one of the program's, and must not be refused.
  const Value offset = t.input(DType::i64, {count}, integers(1000, 1000));
  const Value shifted = take(x, offset - scalar(DType::i64, 1000), 1);
  t.result(pad(shifted, {1, 2}, {1, 2}, scalar(dtype, 9)));
}

void index_dtypes(TrialBuilder& t, DType dtype) {
  const std::int64_t extent = dtype == DType::i8 ? 128 : 200;
  const Fill in_range = integers(is_signed_integer(dtype) ? -extent : 0, extent - 1);
  t.result(take(t.input(DType::f32, {extent}, varied), t.input(dtype, {t.size(0)}, in_range), 0));
}

void barriers(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0), 5}, varied);
  const std::vector<Value> held = results_of(make_node(Barrier{}, {x, flip(x, 1)}));
  t.result(held[0] * held[1] + x * x);
}

void extents_from_data(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0), 5}, varied);
  const Value flags = cast(t.input(DType::boolean, {t.size(0)}), DType::i64);
  const Expr count = t.extent_from(reduce(BinaryOp::add, flags, {0}), 1000);
  const Value first = slice(x, 0, 0, count);
  t.result(first);
  t.result(reduce(BinaryOp::add, first, {0}));
  const Expr total = t.extent_from(reduce(BinaryOp::add, iota(count), {0}), 1000);
  t.result(cast(iota(total), dtype) + cast(from_extent(count), dtype));
}

/// The update is a block, and the tensor is longer along one axis.
void slice_updates(TrialBuilder& t, DType dtype) {
  const Value update = block(t, dtype);
  for (int axis = 0; axis < update.rank(); ++axis) {
    Shape shape = update.shape();
    const Expr length = shape[axis] = shape[axis] + 3;
    const Value x = t.input(dtype, shape, varied);
    const Value anywhere = t.input(DType::i64, first_of(shape, axis), integers(-9, 9));
    const Value fitting = t.input(DType::i32, first_of(shape, std::min(axis, 1)), integers(0, 3));
    t.result(update_slice({axis, length + axis, false, axis == 1}, x, update, fitting));
    if (dtype != DType::f32) continue;
    t.result(make(UpdateSlice{axis, length, true}, {x, update, anywhere}));
    // A start is clamped, and the second update changes a temporary.
    const Value first = make(UpdateSlice{axis, length}, {-x, update * update, anywhere});
    t.result(update_slice({axis, length}, first, update, fitting));
  }
}

}  // namespace

std::vector<OpCase> movement_cases() {
  const std::vector<Sizes> blocks = {{3, 5, 19}, {1, 1, 1}, {9, 17, 1}, {2, 1, 32},
                                     {0, 3, 5},  {3, 0, 5}, {3, 5, 0}};
  const std::vector<DType> two = {DType::f32, DType::u8};
  return {
      {"each_move", every_dtype(), blocks, each_move},
      {"leaves", every_dtype(), {{19}, {1}, {0}}, leaves},
      {"permute", two, joined(blocks, {{33, 18, 67}}), permutations},
      {"chains_of_views", two, blocks, chains_of_views},
      {"slice", two, blocks, slices},
      {"pad", two, blocks, pads},
      {"concat", two, blocks, concatenations},
      {"update_slice", {DType::f32, DType::u8, DType::f16, DType::boolean}, blocks, slice_updates},
      {"gather", every_dtype(), {{4, 18, 11}, {0, 0, 1}, {1, 7, 33}, {2, 2, 0}}, gathers},
      {"gather_indices",
       {DType::i64, DType::i8, DType::i16, DType::i32, DType::u8, DType::u16, DType::u32,
        DType::u64},
       {{301}, {1}, {0}},
       index_dtypes},
      {"barrier", two, {{23}, {0}}, barriers},
      {"to_extent", two, {{23}, {1}, {0}}, extents_from_data},
  };
}

}  // namespace plait::test
