#include "ops/attention.hpp"
#include "ops/layers/activation.hpp"
#include "ops/layers/normalization.hpp"
#include "support/op_cases/op_cases.hpp"

namespace plait::test {
namespace {

using namespace ir;

Value contract(const Value& a, const Value& b, Contract axes) {
  return make(std::move(axes), {a, b});
}

/// Sizes: rows, depth, columns.
void plain(TrialBuilder& t, DType dtype) {
  const Value a = t.input(dtype, {t.size(0), t.size(1)});
  t.result(matmul(a, t.input(dtype, {t.size(1), t.size(2)})));
}

void transposed(TrialBuilder& t, DType dtype) {
  const Value a = t.input(dtype, {t.size(0), t.size(1)});
  const Value a_across = t.input(dtype, {t.size(1), t.size(0)});
  const Value b = t.input(dtype, {t.size(1), t.size(2)});
  const Value b_across = t.input(dtype, {t.size(2), t.size(1)});
  t.result(contract(a, b_across, {.left_sum = {1}, .right_sum = {1}}));
  t.result(contract(a_across, b, {.left_sum = {0}, .right_sum = {0}}));
  t.result(permute(matmul(permute(a_across, {1, 0}), permute(b_across, {1, 0})), {1, 0}));
}

void constant_weights(TrialBuilder& t, DType dtype) {
  const Value a = t.input(dtype, {t.size(0), 21});
  t.result(matmul(a, t.weights(dtype, {21, 71})));
}

void constant_weights_of_many_shapes(TrialBuilder& t, DType dtype) {
  for (const auto& [depth, columns] : {std::pair{389, 17}, {769, 3}, {8, 128}, {1, 1}, {0, 5}}) {
    const Value a = t.input(dtype, {t.size(0), depth});
    t.result(matmul(a, t.weights(dtype, {depth, columns})));
  }
  const Value a = t.input(dtype, {t.size(0), 9});
  const Value shared = t.weights(dtype, {33, 9});
  t.result(contract(a, shared, {.left_sum = {1}, .right_sum = {1}}));
  t.result(contract(shared, a, {.left_sum = {1}, .right_sum = {1}}));
  const Value heads = t.input(dtype, {3, t.size(0), 5});
  t.result(matmul(heads, t.weights(dtype, {3, 5, 18})));
}

/// The depth takes several blocks, and the epilogue must follow only the last.
void epilogues(TrialBuilder& t, DType dtype) {
  const Expr rows = t.size(0);
  const Value a = t.input(dtype, {rows, 401});
  const Value product = matmul(a, t.weights(dtype, {401, 19}));
  const Value biased = product + t.weights(product.dtype(), {19});
  t.result(ops::relu(biased + t.input(product.dtype(), {rows, 19})));

  const Value shared = matmul(a, t.input(dtype, {401, 18}));
  t.result(compare(CompareOp::less, shared, t.input(shared.dtype(), {rows, 1})));
  t.result(cast(permute(reshape(shared, {rows, 3, 6}), {1, 0, 2}), DType::f64));
}

void computed_operands(TrialBuilder& t, DType dtype) {
  const Value a = t.input(dtype, {t.size(0), t.size(1)});
  const Value b = t.input(dtype, {t.size(1), t.size(2)});
  const Value one = scalar(dtype, 1);
  t.result(matmul(a + one, ops::relu(b) - one));
  t.result(matmul(slice(a, 1, t.size(1) - 1, t.size(1), -1), full(b.shape(), traits(dtype).one)));
  t.result(matmul(concat({a, a}, 1), pad(b, {t.size(1), 1}, {0, 0}, one)));
  t.result(contract(a, a, {.left_sum = {1}, .right_sum = {1}}));
}

void vectors(TrialBuilder& t, DType dtype) {
  const Value a = t.input(dtype, {t.size(0), t.size(1)});
  const Value v = t.input(dtype, {t.size(1)});
  t.result(matmul(a, v));
  t.result(matmul(v, t.input(dtype, {t.size(1), t.size(2)})));
  t.result(matmul(v, v));
  t.result(contract(v, t.input(dtype, {t.size(2)}), {}));
  t.result(contract(a, a, {{0}, {0}, {1}, {1}}));
  t.result(contract(t.input(dtype, {}), v, {}));
}

/// Sizes: batch, rows, depth, columns.
void batched(TrialBuilder& t, DType dtype) {
  const Expr batch = t.size(0);
  const Expr rows = t.size(1);
  const Expr depth = t.size(2);
  const Expr columns = t.size(3);
  const Value a = t.input(dtype, {batch, 2, rows, depth});
  t.result(matmul(a, t.input(dtype, {batch, 2, depth, columns})));
  t.result(matmul(a, t.input(dtype, {batch, 1, depth, columns})));
  t.result(matmul(a, t.input(dtype, {depth, columns})));
  t.result(contract(a, t.input(dtype, {2, columns, depth, batch}), {{1, 0}, {0, 3}, {3}, {2}}));
}

void several_axes(TrialBuilder& t, DType dtype) {
  const Value a = t.input(dtype, {t.size(0), t.size(1), t.size(2), 3});
  const Value b = t.input(dtype, {3, t.size(3), t.size(0), 2});
  t.result(contract(a, b, {.left_sum = {0, 3}, .right_sum = {2, 0}}));
  const Value c = t.input(dtype, {t.size(2), 3, t.size(3)});
  t.result(contract(a, c, {.left_sum = {2, 3}, .right_sum = {0, 1}}));
  t.result(contract(a, a, {.left_sum = {0, 1, 2, 3}, .right_sum = {0, 1, 2, 3}}));
}

void run_time_batch(TrialBuilder& t, DType dtype) {
  const Value a = t.input(dtype, {t.size(0), 7, 5});
  t.result(matmul(a, t.input(dtype, {t.size(1), 5, 19})));
}

void mixed_bytes(TrialBuilder& t, DType dtype) {
  const DType other = dtype == DType::u8 ? DType::i8 : DType::u8;
  const Value a = t.input(dtype, {t.size(0), 391});
  t.result(matmul(a, t.input(other, {391, t.size(1)})));
  t.result(matmul(a, t.weights(other, {391, 19})));
}

void non_finite(TrialBuilder& t, DType dtype) {
  const Value a = t.input(dtype, {t.size(0), 9}, spiked);
  t.result(matmul(a, t.input(dtype, {9, t.size(1)}, spiked)));
  t.result(matmul(a, t.weights(dtype, {9, 19}, spiked)));
}

/// Positive terms, so that no sum cancels; and enough of them to be shared among threads.
void inexact(TrialBuilder& t, DType dtype) {
  const Value a = t.input(dtype, {t.size(0), 400}, reals(0, 1));
  t.result(matmul(a, t.input(dtype, {400, 70}, reals(0, 1))), within(dtype, 32));
  t.result(matmul(a, t.weights(dtype, {400, 70}, reals(0, 1))), within(dtype, 32));
}

/// Sizes: batch, queries, keys.
void attention(TrialBuilder& t, DType dtype) {
  const auto heads = [&](const Expr& length, const Fill& fill) {
    const Value x = t.input(dtype, {t.size(0), length, 24}, fill);
    return permute(reshape(x, {t.size(0), length, 2, 12}), {0, 2, 1, 3});
  };
  const Value queries = heads(t.size(1), {});
  const Value keys = heads(t.size(2), {});
  const Value values = heads(t.size(2), reals(1, 2));
  const Value mask = t.input(dtype, {t.size(0), 1, 1, t.size(2)}, integers(0, 1));
  const Value scores = matmul(queries, permute(keys, {0, 1, 3, 2})) * scalar(dtype, 0.125);
  const Value mixed = matmul(ops::softmax(scores + mask * scalar(dtype, -1024), {3}), values);
  t.result(reshape(permute(mixed, {0, 2, 1, 3}), {t.size(0), t.size(1), 24}), within(dtype, 32));
}

}  // namespace

std::vector<OpCase> contraction_cases() {
  const std::vector<Sizes> small = {{7, 13, 19}, {1, 1, 1}, {1, 9, 70}, {14, 5, 1},
                                    {0, 3, 5},   {3, 0, 5}, {3, 5, 0}};
  const std::vector<Sizes> blocked = joined(small, {{13, 389, 67}, {6, 384, 64}, {2, 769, 16}});
  std::vector<Sizes> every_remainder;
  for (std::int64_t i = 66; i > 0; --i) every_remainder.push_back({1 + i % 15, 1 + i % 9, i});
  const std::vector<Sizes> rows = {{13}, {1}, {0}, {2}, {3}, {4}, {5}, {6}, {31}};
  const std::vector<Sizes> batches = {{3, 7, 5, 19}, {1, 1, 1, 1}, {2, 1, 33, 16},
                                      {0, 2, 2, 2},  {2, 3, 0, 5}, {2, 0, 3, 5}};
  const std::vector<DType> two = {DType::f32, DType::i32};
  return {
      {"contract", number_dtypes(), blocked, plain},
      {"contract_remainders", only_f32(), every_remainder, plain},
      {"contract_transposed", {DType::f32, DType::i8}, blocked, transposed},
      {"contract_weights", number_dtypes(), rows, constant_weights},
      {"contract_weight_shapes", only_f32(), rows, constant_weights_of_many_shapes},
      {"contract_epilogues", {DType::f32, DType::f16, DType::i8}, rows, epilogues},
      {"contract_computed_operands", two, small, computed_operands},
      {"contract_vectors", two, blocked, vectors},
      {"contract_batched", two, batches, batched},
      {"contract_several_axes", two, batches, several_axes},
      {"contract_run_time_batch", only_f32(), {{3, 1}, {1, 3}, {2, 2}, {0, 1}}, run_time_batch},
      {"contract_mixed_bytes", {DType::u8, DType::i8}, {{7, 19}, {1, 1}, {0, 3}}, mixed_bytes},
      {"contract_non_finite", only_f32(), {{13, 21}, {1, 1}}, non_finite},
      {"contract_inexact", {DType::f32, DType::f64}, {{50}, {1}}, inexact},
      {"attention", only_f32(), {{2, 13, 19}, {1, 1, 70}, {1, 1, 1}, {0, 3, 3}}, attention},
  };
}

}  // namespace plait::test
