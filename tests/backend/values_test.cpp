#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "support/lanewise.hpp"

namespace plait::testing {
namespace {

using loop::Builder;
using loop::Register;
using sym::Expr;
using sym::Symbol;

/// The ends of each dtype, shift counts around each width, ties, and values just beside a tie of
/// f16 or bf16, which two roundings would get wrong.
std::vector<Scalar> notable_values(DType dtype) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr std::int64_t beside_tie = (std::int64_t{1} << 40) + (std::int64_t{1} << 32) + 1;
  std::vector<Scalar> values = {traits(dtype).lowest, traits(dtype).highest};
  for (const std::int64_t value :
       {0L,  1L,  -1L, 2L,  -2L,  3L,    -3L,  7L,     8L,        16L,
        31L, 32L, 63L, 64L, 127L, -129L, 257L, 65520L, 16842753L, beside_tie}) {
    values.push_back(Scalar::from_integer(dtype, value));
  }
  if (!is_float(dtype)) return values;
  for (const double value : {-0.0,
                             0.5,
                             -0.5,
                             1.5,
                             2.5,
                             -0.9,
                             0x1p31,
                             -0x1p31,
                             0x1p32,
                             0x1p63,
                             -0x1p63,
                             0x1p64,
                             1e-40,
                             1e-7,
                             1e300,
                             3.4e38,
                             1 + 0x1p-11 + 0x1p-40,
                             1 + 0x1p-8 + 0x1p-40,
                             1 + 0x3p-8 - 0x1p-40,
                             1 + 0x1p-8,
                             1 + 0x3p-8,
                             infinity - infinity}) {
    values.push_back(Scalar::from_double(dtype, value));
  }
  values.push_back(Scalar::from_bits(dtype, ~std::uint64_t{0}));
  values.push_back(Scalar::from_bits(dtype, traits(dtype).highest.bits() + 1));
  return values;
}

/// Each notable value beside each other one, repeated to fill whole vectors.
std::vector<Array> all_pairs(DType dtype) {
  const std::vector<Scalar> values = notable_values(dtype);
  const auto count = std::ssize(values);
  const std::int64_t size = (count * count + 15) / 16 * 16;
  std::vector<Array> pair = {Array::allocate(dtype, {size}), Array::allocate(dtype, {size})};
  for (std::int64_t position = 0; position < size; ++position) {
    set_element(pair[0], position, values[position % count]);
    set_element(pair[1], position, values[position / count % count]);
  }
  return pair;
}

bool is_same(Scalar a, Scalar b) {
  return a == b || (std::isnan(a.to_double()) && std::isnan(b.to_double()));
}

struct Case {
  std::string name;
  std::function<Register(Builder&, Register, Register)> emit;
  std::function<Scalar(Scalar, Scalar)> expected;
};

void add_moves(std::vector<Case>& cases, DType dtype) {
  for (const DType to : all_dtypes) {
    cases.push_back({"cast to " + std::string(to_string(to)),
                     [=](Builder& builder, Register a, Register) { return builder.cast(a, to); },
                     [=](Scalar a, Scalar) { return cast(a, to); }});
    if (byte_size(to) != byte_size(dtype) || to == DType::boolean) continue;
    cases.push_back({"bitcast to " + std::string(to_string(to)),
                     [=](Builder& builder, Register a, Register) { return builder.bitcast(a, to); },
                     [=](Scalar a, Scalar) { return Scalar::from_bits(to, a.bits()); }});
  }
  const Scalar highest = traits(dtype).highest;
  cases.push_back({"select",
                   [=](Builder& builder, Register a, Register b) {
                     const Register condition = builder.cast(a, DType::boolean);
                     return builder.select(condition, b, builder.literal(highest));
                   },
                   [=](Scalar a, Scalar b) { return a.to_double() != 0 ? b : highest; }});
}

void add_arithmetic(std::vector<Case>& cases, DType dtype) {
  for (int number = 0; number <= static_cast<int>(UnaryOp::tan); ++number) {
    const auto op = static_cast<UnaryOp>(number);
    if (!row_of(op).takes(dtype)) continue;
    cases.push_back({std::string(to_string(op)),
                     [=](Builder& builder, Register a, Register) { return builder.unary(op, a); },
                     [=](Scalar a, Scalar) { return apply(op, a); }});
  }
  for (int number = 0; number <= static_cast<int>(BinaryOp::shift_right); ++number) {
    const auto op = static_cast<BinaryOp>(number);
    if (!row_of(op).takes(dtype)) continue;
    cases.push_back(
        {std::string(to_string(op)),
         [=](Builder& builder, Register a, Register b) { return builder.binary(op, a, b); },
         [=](Scalar a, Scalar b) { return apply(op, a, b); }});
  }
  for (int number = 0; number <= static_cast<int>(CompareOp::greater_equal); ++number) {
    const auto op = static_cast<CompareOp>(number);
    cases.push_back(
        {std::string(to_string(op)),
         [=](Builder& builder, Register a, Register b) { return builder.compare(op, a, b); },
         [=](Scalar a, Scalar b) {
           return Scalar::from_integer(DType::boolean, apply(op, a, b));
         }});
  }
  cases.push_back({"max with zero",
                   [](Builder& builder, Register a, Register) {
                     return builder.binary(BinaryOp::max, a, builder.literal(a, 0));
                   },
                   [=](Scalar a, Scalar) { return apply(BinaryOp::max, a, traits(dtype).zero); }});
}

std::vector<Case> cases_for(DType dtype) {
  std::vector<Case> cases;
  add_moves(cases, dtype);
  if (widened(dtype) == dtype) add_arithmetic(cases, dtype);
  return cases;
}

LanewiseBody emit_all(const std::vector<Case>& cases) {
  return [&cases](Builder& builder, const Registers& pair) {
    Registers results;
    for (const Case& each : cases) results.push_back(each.emit(builder, pair[0], pair[1]));
    return results;
  };
}

void expect_scalar_results(DType dtype, int lanes, const Target& target) {
  const std::vector<Case> cases = cases_for(dtype);
  const std::vector<Array> pair = all_pairs(dtype);
  const std::vector<Array> results = run_lanewise(pair, lanes, emit_all(cases), target);
  for (std::size_t number = 0; number < cases.size(); ++number) {
    for (std::int64_t position = 0; position < pair[0].size(); ++position) {
      const Scalar a = element(pair[0], position);
      const Scalar b = element(pair[1], position);
      const Scalar actual = element(results[number], position);
      const Scalar expected = cases[number].expected(a, b);
      if (is_same(actual, expected)) continue;
      ADD_FAILURE() << cases[number].name << " of " << to_string(a) << " and " << to_string(b)
                    << " in " << to_string(dtype) << "x" << lanes << " is " << to_string(actual)
                    << ", not " << to_string(expected);
      break;
    }
  }
}

TEST(CompiledValues, MatchScalarArithmeticInEachDtypeAndLaneCount) {
  for (const DType dtype : all_dtypes) {
    for (const int lanes : {1, 2, 4, 8, 16}) {
      expect_scalar_results(dtype, lanes, backend::host_target());
    }
  }
}

TEST(CompiledValues, MatchScalarArithmeticOnTheOldestCpuOfTheFamily) {
  const Target oldest = {.triple = backend::host_target().triple};
  for (const DType dtype : all_dtypes) expect_scalar_results(dtype, 4, oldest);
}

TEST(CompiledValues, CompileForOtherCpus) {
  for (const Target& target : {avx512_target(), neon_target()}) {
    for (const DType dtype : {DType::boolean, DType::i8, DType::u64, DType::f16, DType::f32}) {
      const std::vector<Case> cases = cases_for(dtype);
      const loop::Program program =
          lanewise_program({dtype, dtype}, 99, target.lanes(DType::f32), emit_all(cases));
      for (const std::string& file : backend::generate_objects(program, target).files) {
        EXPECT_TRUE(file.starts_with("\177ELF"));
      }
    }
  }
}

TEST(CompiledValues, MultiplyAddRoundsOnce) {
  const Array x = Array::from<float>({1 + 0x1p-12F, 2, 3}, {3});
  const auto results = run_lanewise({x}, 4, [](Builder& builder, const Registers& in) {
    return Registers{builder.multiply_add(in[0], in[0], builder.literal(in[0], -1))};
  });
  EXPECT_EQ(results[0].to_vector<float>(), (std::vector<float>{0x1p-11F + 0x1p-24F, 3, 8}));
}

TEST(CompiledValues, AnyNonzeroByteLoadsAsTrue) {
  const std::vector<std::uint8_t> bytes = {0, 1, 2, 128};
  const Array flags = Array::view(DType::boolean, {4}, bytes.data());
  const auto results = run_lanewise({flags}, 4, [](Builder& builder, const Registers& in) {
    return Registers{builder.cast(in[0], DType::i32)};
  });
  EXPECT_EQ(results[0].to_vector<int>(), (std::vector{0, 1, 1, 1}));
}

TEST(CompiledValues, ReducingLanesCombinesThemAll) {
  const Array x = Array::from<float>({3, -1, 2, 5, 1, -4, 2, 1}, {8});
  const auto results = run_lanewise({x}, 8, [](Builder& builder, const Registers& in) {
    Registers reduced;
    for (const DType dtype : {DType::f32, DType::i16}) {
      for (const BinaryOp op : {BinaryOp::add, BinaryOp::mul, BinaryOp::max, BinaryOp::min}) {
        reduced.push_back(builder.reduce_lanes(op, builder.cast(in[0], dtype)));
      }
    }
    return reduced;
  });
  const std::vector<double> expected = {9, 240, 5, -4};
  for (std::size_t number = 0; number < results.size(); ++number) {
    EXPECT_EQ(element(results[number], 7).to_double(), expected[number % expected.size()]);
  }
}

/// Runs `emit`, which gives vectors of 4 lanes, for each pair of values of `a` and `b`.
void for_each_pair(
    const std::function<Registers(Builder&, const Symbol&)>& emit, const Symbol& a, const Symbol& b,
    const std::vector<std::int64_t>& values,
    const std::function<void(std::int64_t, std::int64_t, int, std::size_t, std::int64_t)>& check) {
  Builder builder;
  const loop::Buffer out = builder.new_buffer(DType::i64);
  const Symbol lane = builder.lanes(4);
  const Registers results = emit(builder, lane);
  for (int number = 0; number < std::ssize(results); ++number) {
    builder.store({out, Expr(lane) + 4 * number}, builder.cast(results[number], DType::i64));
  }
  const CompiledLoops run(
      launch_once({.buffers = {out}, .integers = {a, b}, .body = builder.finish()}));
  std::vector<std::int64_t> stored(4 * results.size());
  for (const std::int64_t left : values) {
    for (const std::int64_t right : values) {
      if (left < a.bounds().lowest || right < b.bounds().lowest) continue;
      run({stored.data()}, {left, right});
      for (std::size_t at = 0; at < stored.size(); ++at) {
        check(left, right, static_cast<int>(at % 4), at / 4, stored[at]);
      }
    }
  }
}

TEST(CompiledIndices, MatchTheAlgebraWhateverTheSignsAndNeverTrap) {
  const std::vector<Symbol> lefts = {Symbol::bounded("a"), Symbol::extent("a")};
  const std::vector<Symbol> rights = {Symbol::bounded("b"), Symbol::extent("b")};
  for (const Symbol& a : lefts) {
    for (const Symbol& b : rights) {
      std::vector<Expr> exprs;
      std::optional<Symbol> lane_symbol;
      const auto emit = [&](Builder& builder, const Symbol& lane) {
        lane_symbol = lane;
        exprs = {min(a, Expr(b) * lane), max(a, b) * a - 3 * Expr(lane) + 5};
        for (const Expr& divisor : {Expr(b), Expr(8), Expr(7), Expr(-3)}) {
          for (const Expr& dividend : {Expr(a), Expr(a) + lane}) {
            exprs.insert(exprs.end(), {floor_div(dividend, divisor), mod(dividend, divisor)});
          }
        }
        Registers results;
        for (const Expr& expr : exprs) results.push_back(builder.index(expr, 4));
        return results;
      };
      for_each_pair(emit, a, b, {-17, -8, -1, 0, 1, 3, 8, 22},
                    [&](auto left, auto right, int lane, auto number, auto actual) {
                      if (right == 0) return;
                      const sym::Values values = {{a, left}, {b, right}, {*lane_symbol, lane}};
                      EXPECT_EQ(actual, evaluate(exprs[number], values))
                          << to_string(exprs[number]) << " at " << left << ", " << right;
                    });
    }
  }
}

TEST(CompiledIndices, CompareRightlyBeyond32Bits) {
  const Symbol a = Symbol::bounded("a");
  const Symbol b = Symbol::bounded("b");
  constexpr int ops = static_cast<int>(CompareOp::greater_equal) + 1;
  const auto emit = [&](Builder& builder, const Symbol& lane) {
    Registers results;
    for (int op = 0; op < ops; ++op) {
      const Register left = builder.index(Expr(a) + 2 * Expr(lane), 4);
      results.push_back(builder.compare(static_cast<CompareOp>(op), left, builder.index(b)));
    }
    return results;
  };
  constexpr std::int64_t huge = std::numeric_limits<std::int64_t>::max() - 8;
  for_each_pair(emit, a, b, {-huge, -(1L << 32), -3, 0, 1, 4, 1L << 31, (1L << 32) + 2, huge},
                [&](auto left, auto right, int lane, auto op, auto actual) {
                  EXPECT_EQ(actual != 0, apply(static_cast<CompareOp>(op),
                                               Scalar::from_integer(DType::i64, left + 2 * lane),
                                               Scalar::from_integer(DType::i64, right)));
                });
}

}  // namespace
}  // namespace plait::testing
