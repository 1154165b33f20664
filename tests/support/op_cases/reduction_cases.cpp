#include <limits>

#include "ops/layers/normalization.hpp"
#include "support/op_cases/op_cases.hpp"

namespace plait::test {
namespace {

using namespace ir;

Shape block_shape(const TrialBuilder& t) { return {t.size(0), t.size(1), t.size(2)}; }

void each_reducer(TrialBuilder& t, DType dtype) {
  const Shape shape = {t.size(0), t.size(1)};
  const Value x = t.input(dtype, shape, spiked);
  const Value signs = t.input(dtype, shape, factors);
  for (const BinaryOp op : {BinaryOp::add, BinaryOp::mul, BinaryOp::max, BinaryOp::min}) {
    if (!row_of(op).takes(dtype)) continue;
    for (const int axis : {0, 1}) t.result(reduce(op, op == BinaryOp::mul ? signs : x, {axis}));
  }
}

void any_axes(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, block_shape(t), integers(-50, 50));
  for (const AxisList& axes : {AxisList{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}}) {
    t.result(reduce(BinaryOp::add, x, axes));
  }
  // All of these are below what an idle lane might hold.
  const Value negative = t.input(dtype, block_shape(t), integers(-100, -1));
  for (const AxisList& axes : {AxisList{2}, {0, 2}}) {
    t.result(reduce(BinaryOp::max, negative, axes));
  }
  t.result(make(Reduce{BinaryOp::add, {}}, {x}));
}

void fused_reductions(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, block_shape(t));
  const Value one = scalar(dtype, 1);
  const Value sums = reduce(BinaryOp::add, x * x + one, {2}, true);
  t.result(sums);
  t.result(reduce(BinaryOp::min, x - sums, {2}));
  t.result(x * reduce(BinaryOp::add, x, {1}, true));
  t.result(reduce(BinaryOp::add, pad(permute(x, {2, 0, 1}), {0, 0, 2}, {0, 0, 1}, one), {2}));
  t.result(reduce(BinaryOp::add, broadcast_to(sums, x.shape()), {1, 2}));
}

void means(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, block_shape(t));
  for (const AxisList& axes : {AxisList{2}, {0, 1}}) t.result(mean(x, axes), within(dtype, 1));
}

/// The sums pass the point at which f16 and bf16 stop counting.
void long_exact(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0), t.size(1)}, integers(-2, 3));
  for (const AxisList& axes : {AxisList{0}, {1}, {0, 1}}) t.result(reduce(BinaryOp::add, x, axes));
  t.result(reduce(BinaryOp::max, t.input(dtype, x.shape(), integers(-30000, 30000)), {0, 1}));
}

/// Nearly equal terms all round the same way, so a sum that is not blocked drifts far.
void long_inexact(TrialBuilder& t, DType dtype) {
  const Value noise = t.input(dtype, {t.size(0), t.size(1)}, reals(0, 1));
  const Value x = noise * scalar(dtype, 0x1p-16) + scalar(dtype, 0.1);
  for (const AxisList& axes : {AxisList{0}, {1}, {0, 1}}) {
    t.result(reduce(BinaryOp::add, x, axes), within(dtype, 128));
  }
}

void softmaxes(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, block_shape(t), reals(-5, 5));
  for (const AxisList& axes : {AxisList{2}, {1}, {0, 2}}) {
    t.result(ops::softmax(x, axes), within(dtype, 32));
  }
  for (const int axis : {0, 2}) t.result(ops::log_softmax(x, {axis}), within(dtype, 4, 16));
}

void softmaxes_of_extremes(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, block_shape(t), reals(-5, 5));
  const Value kept = t.input(DType::boolean, {t.size(1), t.size(2)});
  const Value masked = select(kept, x, scalar(dtype, -std::numeric_limits<double>::infinity()));
  t.result(ops::softmax(masked, {2}), within(dtype, 32));
  t.result(ops::softmax(t.input(dtype, x.shape(), reals(-30000, 30000)), {2}), within(dtype, 32));
  t.result(ops::softmax(t.input(dtype, x.shape(), spiked), {2}), within(dtype, 32));
}

void norms(TrialBuilder& t, DType dtype) {
  // Sums of whole numbers are exact, so an axis with little variance magnifies no error.
  const Value x = t.input(dtype, block_shape(t), integers(-50, 50));
  for (const AxisList& axes : {AxisList{2}, {1}, {1, 2}}) {
    t.result(ops::standardize(x, axes, 1e-5), within(dtype, 32, 32));
  }
}

void layer_norm(TrialBuilder& t, DType dtype) {
  const Shape shape = {t.size(0), t.size(1)};
  // The mean is so large that a variance taken about zero would be noise.
  const Value x = t.input(dtype, shape, integers(4000, 4000));
  const Value sum = x + t.input(dtype, shape, integers(-20, 20));
  const Value scaled =
      ops::standardize(sum, {1}, 1e-5) * t.weights(dtype, {t.size(1)}, reals(1, 2));
  t.result(scaled + t.weights(dtype, {t.size(1)}), within(dtype, 32, 1024));
  t.result(sum);
}

}  // namespace

std::vector<OpCase> reduction_cases() {
  const std::vector<Sizes> blocks = {{3, 5, 37}, {1, 1, 1}, {9, 17, 1}, {2, 1, 64},
                                     {0, 3, 5},  {3, 0, 5}, {3, 5, 0}};
  const std::vector<DType> two = {DType::f32, DType::i32};
  return {
      {"reduce",
       every_dtype(),
       {{19, 37}, {1, 1}, {3, 131}, {64, 3}, {0, 5}, {5, 0}},
       each_reducer},
      {"reduce_any_axes", two, blocks, any_axes},
      {"reduce_fused", two, blocks, fused_reductions},
      {"mean", float_dtypes(), blocks, means},
      {"reduce_long",
       {DType::f32, DType::f16, DType::bf16, DType::i16},
       {{2, 20011}, {20011, 2}},
       long_exact},
      {"reduce_long_inexact", only_f32(), {{1, 100003}, {50021, 2}}, long_inexact},
      {"softmax", float_dtypes(), blocks, softmaxes},
      {"softmax_extremes",
       float_dtypes(),
       {{3, 5, 37}, {4, 9, 2}, {1, 1, 1}},
       softmaxes_of_extremes},
      {"standardize", float_dtypes(), blocks, norms},
      {"standardize_wide", only_f32(), {{2, 5, 530}, {1, 2, 70}}, norms},
      {"layer_norm", only_f32(), {{67, 384}, {1, 37}, {0, 8}, {11, 530}}, layer_norm},
  };
}

}  // namespace plait::test
