#include "base/scalar.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "base/arithmetic.hpp"
#include "base/error.hpp"

namespace plait {

void PrintTo(const Scalar& value, std::ostream* out) {
  *out << to_string(value.dtype()) << " " << to_string(value);
}

namespace {

using enum DType;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr std::int64_t lowest_i64 = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t highest_i64 = std::numeric_limits<std::int64_t>::max();

Scalar real(DType dtype, double value) { return Scalar::from_double(dtype, value); }
Scalar whole(DType dtype, std::int64_t value) { return Scalar::from_integer(dtype, value); }
bool is_nan(Scalar value) { return std::isnan(value.to_double()); }

TEST(Scalar, ShortFloatsRoundToNearestWithTiesToEven) {
  struct Row {
    DType dtype;
    double value;
    std::uint64_t bits;
  };
  for (const Row& row : std::initializer_list<Row>{
           {f16, 1, 0x3c00},
           {f16, -0.0, 0x8000},
           {f16, 2049, 0x6800},
           {f16, 2051, 0x6802},
           {f16, 2049 + 0x1p-30, 0x6801},  // A detour through f32 would make this a tie.
           {f16, 65519.9, 0x7bff},
           {f16, 65520, 0x7c00},
           {f16, -1e300, 0xfc00},
           {f16, 0x1p-25, 0x0000},
           {f16, 0x1.01p-25, 0x0001},
           {f16, 0x1.ffcp-15, 0x0400},
           {bf16, -2, 0xc000},
           {bf16, 257, 0x4380},
           {bf16, 259, 0x4382},
           {bf16, 0x1p-133, 0x0001},
           {bf16, 0x1.ffp127, 0x7f80},
       }) {
    EXPECT_EQ(real(row.dtype, row.value).bits(), row.bits) << row.value;
  }
}

TEST(Scalar, EveryShortFloatSurvivesWidening) {
  for (const DType dtype : {f16, bf16}) {
    int nans = 0;
    for (std::uint64_t bits = 0; bits <= 0xffff; ++bits) {
      const Scalar value = Scalar::from_bits(dtype, bits);
      const Scalar back = cast(cast(value, f32), dtype);
      nans += is_nan(back) ? 1 : 0;
      ASSERT_TRUE(is_nan(value) ? is_nan(back) : back == value) << bits;
    }
    EXPECT_EQ(nans, dtype == f16 ? 2046 : 254);
  }
}

TEST(Scalar, FloatToIntegerTruncatesAndSaturates) {
  EXPECT_EQ(cast(real(f32, -2.9), i8), whole(i8, -2));
  EXPECT_EQ(cast(real(f32, 128), i8), whole(i8, 127));
  EXPECT_EQ(cast(real(f16, -infinity), i16), whole(i16, -32768));
  EXPECT_EQ(cast(real(f32, -1), u8), whole(u8, 0));
  EXPECT_EQ(cast(real(f64, 0x1p63), i64), whole(i64, highest_i64));
  EXPECT_EQ(cast(real(f64, 0x1p63), u64), whole(u64, lowest_i64));
  EXPECT_EQ(cast(real(f64, 0x1p64), u64), whole(u64, -1));
  EXPECT_EQ(cast(real(f32, nan), i32), whole(i32, 0));
}

TEST(Scalar, IntegerCastsWrapAndRoundOnce) {
  EXPECT_EQ(cast(whole(i32, 384), i8).to_integer(), -128);
  EXPECT_EQ(cast(whole(i8, -1), u32).to_integer(), 0xffffffff);
  EXPECT_EQ(cast(whole(u8, 255), i16).to_integer(), 255);
  EXPECT_EQ(cast(whole(u64, -1), f32), real(f32, 0x1p64));
  // In f64 this would lose its last bit, and become a tie.
  EXPECT_EQ(cast(whole(i64, 0x2000002000000001), f32), real(f32, 0x1.000002p61));
}

TEST(Scalar, AnyNonzeroValueIsTrue) {
  for (const Scalar value : {whole(i32, 256), whole(i64, lowest_i64), real(f32, 0.25),
                             real(f16, nan), real(f64, 1e-320)}) {
    EXPECT_EQ(cast(value, boolean).bits(), 1) << to_string(value);
  }
  EXPECT_EQ(cast(real(f32, -0.0), boolean).bits(), 0);
  EXPECT_EQ(cast(whole(boolean, 1), f16), real(f16, 1));
}

TEST(Scalar, TraitsGiveTheEndsOfTheOrder) {
  EXPECT_EQ(traits(boolean).lowest.bits(), 0);
  EXPECT_EQ(traits(boolean).highest.bits(), 1);
  EXPECT_EQ(traits(i16).lowest.to_integer(), -32768);
  EXPECT_EQ(traits(u64).highest.bits(), 0xffffffffffffffff);
  EXPECT_EQ(traits(bf16).lowest.to_double(), -infinity);
  EXPECT_EQ(traits(f16).epsilon, 0x1p-10);
  EXPECT_EQ(traits(f32).epsilon, std::numeric_limits<float>::epsilon());
  EXPECT_EQ(traits(i8).epsilon, 0);
}

TEST(Scalar, OnlyFiniteFloatsAreCloseWithoutBeingEqual) {
  EXPECT_TRUE(is_close(real(f32, 101), real(f32, 100), 0.005, 0.5));
  EXPECT_FALSE(is_close(real(f32, 101), real(f32, 100), 0.005, 0.4));
  EXPECT_TRUE(is_close(real(f32, nan), real(f32, -nan), 0, 0));
  EXPECT_TRUE(is_close(real(f32, infinity), real(f32, infinity), 0, 0));
  EXPECT_FALSE(is_close(real(f32, 1), real(f32, infinity), 1, 1));
  EXPECT_FALSE(is_close(whole(i32, 101), whole(i32, 100), 1, 1));
}

TEST(Scalar, PrintsTheShortestText) {
  for (const DType dtype : {f16, bf16, f32, f64}) EXPECT_EQ(to_string(real(dtype, 0.1)), "0.1");
  EXPECT_EQ(to_string(real(f16, 100)), "100");
  EXPECT_EQ(to_string(real(bf16, -infinity)), "-inf");
  EXPECT_EQ(to_string(whole(u64, -1)), "18446744073709551615");
  EXPECT_EQ(to_string(whole(i8, -5)), "-5");
  EXPECT_EQ(to_string(whole(boolean, 1)), "true");
}

TEST(Arithmetic, IntegersWrapAndNeverTrap) {
  using enum BinaryOp;
  struct Row {
    BinaryOp op;
    DType dtype;
    std::int64_t a;
    std::int64_t b;
    std::int64_t expected;
  };
  for (const Row& row : std::initializer_list<Row>{
           {add, i8, 127, 1, -128},
           {add, i64, highest_i64 - 1, 1, highest_i64},
           {sub, u16, 0, 1, 65535},
           {mul, u16, 65535, 65535, 1},
           {mul, i64, highest_i64, 2, -2},
           {div, i32, -7, 2, -3},
           {div, u8, 255, 2, 127},
           {div, u64, -1, -2, 1},
           {div, i32, 7, 0, 0},
           {div, i8, -128, -1, -128},
           {div, i64, lowest_i64, -1, lowest_i64},
           {rem, i32, -7, 2, -1},
           {rem, i32, 7, -2, 1},
           {rem, u32, 7, 0, 0},
           {rem, i64, lowest_i64, -1, 0},
           {pow, i64, 3, 39, 4052555153018976267},
           {pow, i8, 2, 7, -128},
           {pow, i32, 0, 0, 1},
           {pow, i32, 2, -1, 0},
           {pow, i32, 0, -1, 0},
           {pow, i32, 1, -5, 1},
           {pow, i32, -1, -5, -1},
           {pow, i32, -1, -4, 1},
           {pow, u8, 3, 255, 171},
           {max, u8, 200, 100, 200},
           {max, i8, -56, 100, 100},
           {min, u64, -1, 5, 5},
           {min, boolean, 1, 0, 0},
           {bit_and, i8, -4, 7, 4},
           {bit_or, u8, 12, 6, 14},
           {bit_xor, boolean, 1, 1, 0},
           {shift_left, i8, 3, 7, -128},
           {shift_left, i32, 1, 32, 0},
           {shift_left, i32, 1, -1, 0},
           {shift_right, i8, -128, 7, -1},
           {shift_right, u8, 128, 7, 1},
           {shift_right, i64, -1, 64, 0},
       }) {
    EXPECT_EQ(apply(row.op, whole(row.dtype, row.a), whole(row.dtype, row.b)),
              whole(row.dtype, row.expected))
        << to_string(row.op) << " " << row.a << " " << row.b;
  }
}

TEST(Arithmetic, UnaryOpsOnIntegersAreExactOrGoThroughF64) {
  EXPECT_EQ(apply(UnaryOp::neg, whole(i64, lowest_i64)), whole(i64, lowest_i64));
  EXPECT_EQ(apply(UnaryOp::abs, whole(i8, -128)), whole(i8, -128));
  EXPECT_EQ(apply(UnaryOp::abs, whole(u8, 200)), whole(u8, 200));
  EXPECT_EQ(apply(UnaryOp::bit_not, whole(i16, 5)), whole(i16, -6));
  EXPECT_EQ(apply(UnaryOp::bit_not, whole(boolean, 1)), whole(boolean, 0));
  EXPECT_EQ(apply(UnaryOp::round, whole(i64, highest_i64 - 1)), whole(i64, highest_i64 - 1));
  EXPECT_EQ(apply(UnaryOp::sqrt, whole(i32, 2147395599)), whole(i32, 46339));
  EXPECT_EQ(apply(UnaryOp::sqrt, whole(i32, -4)), whole(i32, 0));
  EXPECT_EQ(apply(UnaryOp::exp, whole(u8, 6)), whole(u8, 255));
  EXPECT_EQ(apply(UnaryOp::log, whole(i8, 0)), whole(i8, -128));
}

TEST(Arithmetic, UnaryOpsOnFloatsAreCorrectlyRounded) {
  using enum UnaryOp;
  struct Row {
    UnaryOp op;
    double x;
    double expected;
  };
  for (const Row& row : std::initializer_list<Row>{
           {neg, 0, -0.0},
           {abs, -0.0, 0},
           {floor, -0.5, -1},
           {ceil, -0.5, -0.0},
           {round, 2.5, 2},
           {round, -3.5, -4},
           {sqrt, 2, 1.4142135624},
           {exp, 1, 2.7182818285},
           {exp, 89, infinity},
           {log, 0, -infinity},
           {log, 10, 2.3025850930},
           {tanh, 0.5, 0.4621171573},
           {tanh, -1e30, -1},
           {erf, 1, 0.8427007929},
           {sin, 1, 0.8414709848},
           {cos, 1, 0.5403023059},
           {tan, 1, 1.5574077247},
       }) {
    EXPECT_EQ(apply(row.op, real(f32, row.x)), real(f32, row.expected)) << to_string(row.op);
  }
}

TEST(Arithmetic, FloatsKeepNanAndInfinity) {
  const Scalar one = real(f32, 1);
  EXPECT_EQ(apply(BinaryOp::div, one, real(f32, -0.0)), real(f32, -infinity));
  EXPECT_TRUE(is_nan(apply(BinaryOp::mul, real(f32, infinity), real(f32, 0))));
  EXPECT_EQ(apply(BinaryOp::rem, real(f32, -7.5), real(f32, 2)), real(f32, -1.5));
  EXPECT_EQ(apply(BinaryOp::pow, one, real(f32, nan)), one);
  for (const BinaryOp op : {BinaryOp::max, BinaryOp::min}) {
    EXPECT_TRUE(is_nan(apply(op, one, real(f32, nan))));
    EXPECT_TRUE(is_nan(apply(op, real(f32, nan), one)));
    EXPECT_EQ(apply(op, real(f32, -0.0), real(f32, 0)), real(f32, -0.0));
  }
}

TEST(Arithmetic, ShortFloatsRoundEachResult) {
  EXPECT_EQ(apply(BinaryOp::add, real(f16, 2048), real(f16, 1)), real(f16, 2048));
  EXPECT_EQ(apply(BinaryOp::mul, real(f16, 256), real(f16, 256)), real(f16, infinity));
  EXPECT_EQ(apply(BinaryOp::div, real(bf16, 1), real(bf16, 3)).bits(), 0x3eab);
}

TEST(Arithmetic, ComparesInEachDtypesOrder) {
  const auto holding = [](Scalar a, Scalar b) {
    using enum CompareOp;
    std::string names;
    for (const CompareOp op : {equal, not_equal, less, less_equal, greater, greater_equal}) {
      if (apply(op, a, b)) names += std::string(to_string(op)) + " ";
    }
    return names;
  };
  EXPECT_EQ(holding(whole(i8, -1), whole(i8, 1)), "not_equal less less_equal ");
  EXPECT_EQ(holding(whole(u64, -1), whole(u64, -2)), "not_equal greater greater_equal ");
  EXPECT_EQ(holding(real(f16, -0.0), real(f16, 0)), "equal less_equal greater_equal ");
  EXPECT_EQ(holding(real(f32, nan), real(f32, nan)), "not_equal ");
}

TEST(Arithmetic, RefusesDtypesThatAnOpDoesNotTake) {
  EXPECT_THROW(apply(BinaryOp::add, whole(i32, 1), whole(i64, 1)), Error);
  EXPECT_THROW(apply(BinaryOp::add, whole(boolean, 1), whole(boolean, 1)), Error);
  EXPECT_THROW(apply(UnaryOp::bit_not, real(f32, 1)), Error);
  EXPECT_THROW(identity_of(BinaryOp::sub, f32), Error);
}

}  // namespace
}  // namespace plait
