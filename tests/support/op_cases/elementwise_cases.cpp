#include "ir/composite.hpp"
#include "ops/layers/activation.hpp"
#include "support/op_cases/op_cases.hpp"

namespace plait::test {
namespace {

using namespace ir;

constexpr Tolerance same_value = {.signed_zeros = true};

/// Each enumerator up to `last`.
template <class Kind>
std::vector<Kind> kinds_through(Kind last) {
  std::vector<Kind> kinds;
  for (int i = 0; i <= static_cast<int>(last); ++i) kinds.push_back(static_cast<Kind>(i));
  return kinds;
}

Tolerance elementary(DType dtype) { return {.ulps = within(dtype, 4).ulps, .signed_zeros = true}; }

void unary_ops(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0)}, special);
  for (const UnaryOp op : kinds_through(UnaryOp::tan)) {
    if (!row_of(op).takes(dtype)) continue;
    t.result(unary(op, x), op > UnaryOp::sqrt ? elementary(dtype) : same_value);
  }
}

void binary_ops(TrialBuilder& t, DType dtype) {
  const Value a = t.input(dtype, {t.size(0)}, special);
  const Value b = t.input(dtype, {t.size(0)}, special_partner);
  for (const BinaryOp op : kinds_through(BinaryOp::shift_right)) {
    if (!row_of(op).takes(dtype)) continue;
    t.result(binary(op, a, b), op == BinaryOp::pow ? elementary(dtype) : same_value);
  }
}

void comparisons(TrialBuilder& t, DType dtype) {
  const Value a = t.input(dtype, {t.size(0)}, special);
  const Value b = t.input(dtype, {t.size(0)}, special_partner);
  for (const CompareOp op : kinds_through(CompareOp::greater_equal)) t.result(compare(op, a, b));
  t.result(select(t.input(DType::boolean, {t.size(0)}), a, b), same_value);
}

void casts(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0)}, special);
  for (const DType to : all_dtypes) {
    t.result(cast(x, to), same_value);
    if (byte_size(to) != byte_size(dtype) || to == dtype) continue;
    if (to != DType::boolean && dtype != DType::boolean) t.result(bitcast(x, to), same_value);
  }
}

/// Literals invite shortcuts that are wrong for NaN, infinity or the lowest integer.
void literal_operands(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0)}, special);
  const auto literal = [&](std::int64_t value) {
    return constant(Scalar::from_integer(dtype, value));
  };
  for (const Value& result :
       {x * literal(0), binary(BinaryOp::sub, x, x), compare(CompareOp::equal, x, x),
        x / literal(0), x / literal(-1), x / literal(3), binary(BinaryOp::rem, x, literal(-1)),
        binary(BinaryOp::max, literal(2), x), binary(BinaryOp::min, x, literal(2))}) {
    t.result(result);
  }
  for (const std::int64_t exponent : {0, 2, 3, -1}) {
    t.result(binary(BinaryOp::pow, x, literal(exponent)), within(dtype, 4));
  }
  if (!is_float(dtype)) return;
  t.result(binary(BinaryOp::pow, x, scalar(dtype, 0.5)), elementary(dtype));
}

void static_broadcasts(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0), t.size(1)});
  const Value row = t.input(dtype, {t.size(1)});
  const Value column = t.input(dtype, {t.size(0), 1});
  const Value single = t.input(dtype, {});
  t.result(x * row - column + single);
  t.result(select(compare(CompareOp::less, column, single), row, column));
  t.result(single * single);
}

void run_time_broadcasts(TrialBuilder& t, DType dtype) {
  const Value a = t.input(dtype, {t.size(0), t.size(1)});
  const Value b = t.input(dtype, {t.size(2), t.size(3)});
  t.result(a - b);
  t.result(reduce(BinaryOp::add, a * b, {1}));
  t.result(permute(a + b, {1, 0}));
}

void activations(TrialBuilder& t, DType dtype) {
  const Value x =
      concat({t.input(dtype, {t.size(0)}, special), t.input(dtype, {t.size(0)}, reals(-8, 8))}, 0);
  t.result(ops::sigmoid(x), within(dtype, 8));
  t.result(ops::softplus(x), within(dtype, 12));
  // These add 1 to a value near -1, and multiply what is left by up to 3.
  t.result(ops::gelu(x), within(dtype, 8, 8));
  t.result(ops::gelu_tanh(x), within(dtype, 8, 8));
}

void rectifier(TrialBuilder& t, DType dtype) {
  t.result(ops::relu(t.input(dtype, {t.size(0)}, special)));
}

void composite_with_two_results(TrialBuilder& t, DType dtype) {
  const auto body = [](const std::vector<Value>& x) -> std::vector<Value> {
    return {ops::relu(x[0] + x[1]), reduce(BinaryOp::add, x[0] * x[1], {0})};
  };
  const Value a = t.input(dtype, {t.size(0)});
  const Value b = t.input(dtype, {t.size(0)});
  const std::vector<Value> both = composite("sum_and_dot", {a, b}, body);
  t.result(both[0] - both[1]);
  t.result(both[1]);
}

/// Enough elements to be shared among threads.
void large_map(TrialBuilder& t, DType dtype) {
  const Value x = t.input(dtype, {t.size(0), t.size(1)}, reals(-4, 4));
  t.result(unary(UnaryOp::exp, x), elementary(dtype));
}

}  // namespace

std::vector<OpCase> elementwise_cases() {
  const std::vector<Sizes> lengths = {{special_pairs + 140}, {7}, {1}, {0}};
  const std::vector<DType> a_few = {DType::f32, DType::i8, DType::f16, DType::i64};
  return {
      {"unary", every_dtype(), lengths, unary_ops},
      {"binary", every_dtype(), lengths, binary_ops},
      {"compare_and_select", every_dtype(), lengths, comparisons},
      {"cast", every_dtype(), lengths, casts},
      {"literal_operands", {DType::f32, DType::i32, DType::u8}, {{61}, {1}}, literal_operands},
      {"broadcast", a_few, {{5, 19}, {1, 1}, {9, 1}, {1, 32}, {0, 3}, {3, 0}}, static_broadcasts},
      {"run_time_broadcast",
       a_few,
       {{5, 1, 1, 19}, {5, 19, 5, 19}, {1, 19, 5, 1}, {1, 1, 3, 33}, {0, 1, 1, 3}, {2, 1, 2, 0}},
       run_time_broadcasts},
      {"activations", float_dtypes(), {{301}, {1}, {0}}, activations},
      {"relu", number_dtypes(), {{61}, {1}, {0}}, rectifier},
      {"composite", {DType::f32, DType::i32}, {{37}, {1}, {0}}, composite_with_two_results},
      {"large_map", only_f32(), {{67, 1031}}, large_map},
  };
}

}  // namespace plait::test
