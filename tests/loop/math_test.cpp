#include "loop/math.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numbers>

#include "backend/llvm/backend.hpp"
#include "loop/math/rough_exp.hpp"
#include "runtime/call.hpp"
#include "support/samples.hpp"

namespace plait::loop {
namespace {

using Floats = std::vector<float>;
using Formula = std::function<Register(Builder&, Register, Register)>;

constexpr float infinity = std::numeric_limits<float>::infinity();

/// A formula of two f32s, as native code.
class Compiled {
 public:
  explicit Compiled(const Formula& formula, int lanes = 8)
      : lanes_(lanes), code_(compile(formula, lanes)), caller_(code_.entry) {}

  Floats operator()(Floats a, Floats b = {}) const {
    const std::size_t count = a.size();
    const auto vectors = static_cast<std::int64_t>((count + lanes_ - 1) / lanes_);
    a.resize(vectors * lanes_);
    b.resize(a.size());
    Floats results(a.size());
    const std::array<void*, 3> buffers = {a.data(), b.data(), results.data()};
    EXPECT_EQ(caller_.call(buffers.data(), &vectors, {}).status, 0);
    results.resize(count);
    return results;
  }

 private:
  static backend::LoadedCode compile(const Formula& formula, int lanes) {
    Builder builder;
    Routine host = {.kind = Routine::Kind::host, .name = "map"};
    for (int i = 0; i < 3; ++i) host.buffers.push_back(builder.new_buffer(DType::f32));
    host.integers = {Symbol::extent("vectors")};
    builder.repeat(host.integers[0], [&](const Expr& vector) {
      const Expr offset = lanes == 1 ? vector : vector * lanes + builder.lanes(lanes);
      const Register a = builder.load({host.buffers[0], offset}, lanes);
      const Register b = builder.load({host.buffers[1], offset}, lanes);
      builder.store({host.buffers[2], offset}, formula(builder, a, b));
    });
    host.body = builder.finish();
    const Program program = {.host = host};
    verify(program);
    return backend::load_code(backend::generate_objects(program, backend::host_target()));
  }

  int lanes_;
  backend::LoadedCode code_;
  runtime::Caller caller_;
};

Formula formula_of(UnaryOp op) {
  return [op](Builder& builder, Register x, Register) { return emit_unary(builder, op, x); };
}

Register power(Builder& builder, Register a, Register b) {
  return emit_binary(builder, BinaryOp::pow, a, b);
}

Scalar scalar(float x) { return Scalar::from_bits(DType::f32, std::bit_cast<std::uint32_t>(x)); }

/// A wrong NaN, or a zero of the wrong sign, is infinitely far off.
std::uint64_t error_in_ulps(float actual, Scalar expected) {
  constexpr std::uint64_t wrong = std::numeric_limits<std::uint64_t>::max();
  if (scalar(actual) == expected) return 0;
  const double wanted = expected.to_double();
  if (std::isnan(wanted)) return std::isnan(actual) ? 0 : wrong;
  if (std::isnan(actual) || std::signbit(actual) != std::signbit(wanted)) return wrong;
  return test::ulps_between(scalar(actual), expected);
}

/// The edges of each function's range and methods, their neighbours, and their negatives.
Floats landmarks() {
  using Limits = std::numeric_limits<float>;
  Floats values = {Limits::quiet_NaN()};
  // 0x1.f37c8ap95 is the f32 that is nearest to a multiple of pi / 2.
  for (const float x :
       {0.F, Limits::min(), 0.5F, 1.F, std::numbers::sqrt2_v<float>, 2.F, 3.F, 4.F, 10.F, 87.33654F,
        88.72284F, 103.97208F, 176.06F, 0x1p17F, 0x1p23F, 0x1p24F, 0x1.f37c8ap95F, infinity}) {
    for (const float near : {std::nextafter(x, 0.F), x, std::nextafter(x, infinity)}) {
      values.insert(values.end(), {near, -near});
    }
  }
  values.push_back(0x1.c5593p-5F);  // Here the roundings in erf all go one way.
  for (int turns = 1; turns < 300; ++turns) values.push_back(turns * std::numbers::pi / 2);
  return values;
}

/// PLAIT_TEST_ULP_STRIDE=1 tries every f32, in some minutes for each function.
std::uint64_t stride() {
  const char* text = std::getenv("PLAIT_TEST_ULP_STRIDE");
  return text == nullptr ? 8191 : std::max(std::stoull(text), 1ULL);
}

class Elementary : public testing::TestWithParam<UnaryOp> {};

TEST_P(Elementary, IsWithinFourUlpsOverTheWholeRange) {
  const Compiled compiled(formula_of(GetParam()));
  std::pair<std::uint64_t, float> worst = {0, 0};
  const auto measure = [&](const Floats& inputs) {
    const Floats results = compiled(inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const std::uint64_t error = error_in_ulps(results[i], apply(GetParam(), scalar(inputs[i])));
      if (error > worst.first) worst = {error, inputs[i]};
    }
  };
  measure(landmarks());
  constexpr std::uint64_t patterns = std::uint64_t{1} << 32;
  const std::uint64_t step = stride();
  for (std::uint64_t bits = 0; bits < patterns;) {
    Floats batch;
    for (; bits < patterns && batch.size() < 4096; bits += step) {
      batch.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    }
    measure(batch);
  }
  RecordProperty("worst_ulps", std::to_string(worst.first));
  EXPECT_LE(worst.first, 4) << "at " << to_string(scalar(worst.second));
}

TEST_P(Elementary, GivesEachLaneWhatItWouldGiveAlone) {
  Floats inputs = landmarks();
  std::ranges::shuffle(inputs, test::Random(1));
  const Floats alone = Compiled(formula_of(GetParam()), 1)(inputs);
  const Floats together = Compiled(formula_of(GetParam()), 16)(inputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_EQ(error_in_ulps(together[i], scalar(alone[i])), 0) << inputs[i];
  }
}

INSTANTIATE_TEST_SUITE_P(Math, Elementary,
                         testing::Values(UnaryOp::exp, UnaryOp::log, UnaryOp::tanh, UnaryOp::erf,
                                         UnaryOp::sin, UnaryOp::cos, UnaryOp::tan),
                         [](const auto& test) { return std::string(to_string(test.param)); });

// GELU multiplies the gap between these and their limit by its input, however large.
TEST(Math, TanhAndErfReachOneExactlyAndNeverPassIt) {
  Floats rising;
  for (int i = 0; i < 1 << 16; ++i) rising.push_back(3 + static_cast<float>(i) * 0x1p-13F);
  for (const UnaryOp op : {UnaryOp::tanh, UnaryOp::erf}) {
    const Compiled compiled(formula_of(op));
    EXPECT_EQ(compiled({11, -1e30F, infinity}), (Floats{1, -1, 1}));
    EXPECT_EQ(std::ranges::max(compiled(rising)), 1);
  }
}

TEST(Math, ExpIsExactAtZeroAndAtItsLimits) {
  EXPECT_EQ(Compiled(formula_of(UnaryOp::exp))({0, -105, -1e4, -3e38, -infinity, 88.73, infinity}),
            (Floats{1, 0, 0, 0, 0, infinity, infinity}));
}

TEST(Math, TheCheaperExponentialsAreAsAccurate) {
  Floats inputs = landmarks();
  for (int i = -9000; i < 9000; ++i) inputs.push_back(static_cast<float>(i) * 0.01F);
  const auto results_of = [&](const auto& emit) {
    return Compiled([&](Builder& builder, Register x, Register) { return emit(builder, x); })(
        inputs);
  };
  const Floats denominators =
      results_of([](Builder& builder, Register x) { return emit_one_plus_exp(builder, x, false); });
  const Floats of_negated =
      results_of([](Builder& builder, Register x) { return emit_one_plus_exp(builder, x, true); });
  const Floats weights = results_of(emit_exp_of_negative);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double power = std::exp(static_cast<double>(inputs[i]));
    const auto error = [](float actual, double wanted) {
      return error_in_ulps(actual, Scalar::from_double(DType::f32, wanted));
    };
    ASSERT_LE(error(denominators[i], 1 + power), 4) << inputs[i];
    ASSERT_LE(error(of_negated[i], 1 + 1 / power), 4) << inputs[i];
    if (inputs[i] > 0 || (power < std::numeric_limits<float>::min() && weights[i] == 0)) continue;
    ASSERT_LE(error(weights[i], power), 4) << inputs[i];
  }
}

TEST(Math, TheRoughExpKeepsToItsBoundAndIsExactAtItsEnds) {
  Floats inputs = {0, -88.5F, -std::numeric_limits<float>::infinity()};
  for (int i = 0; i < 87000; i += 3) inputs.push_back(static_cast<float>(i) * -0.001F);
  const Floats results = Compiled([](Builder& builder, Register x, Register) {
    return emit_rough_exp_of_negative(builder, x);
  })(inputs);
  EXPECT_EQ(Floats(results.begin(), results.begin() + 3), (Floats{1, 0, 0}));
  for (std::size_t i = 3; i < inputs.size(); ++i) {
    ASSERT_NEAR(results[i] / std::exp(double{inputs[i]}), 1, 5e-6) << inputs[i];
  }
}

TEST(Math, TheFastActivationsKeepToTheirBoundsAndReachTheirLimits) {
  Floats inputs = landmarks();
  for (int i = -12000; i < 12000; ++i) inputs.push_back(static_cast<float>(i) * 0.001F);
  for (std::uint64_t bits = 0; bits < std::uint64_t{1} << 32; bits += 16 * stride() + 1) {
    inputs.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  for (const UnaryOp op : {UnaryOp::exp, UnaryOp::tanh, UnaryOp::erf}) {
    for (const double factor : {1.0, -1.0, 1 / std::numbers::sqrt2, -1.702, 1000.0, 0.001}) {
      SCOPED_TRACE(testing::Message() << to_string(op) << " of " << factor << " x");
      const Compiled compiled([&](Builder& builder, Register x, Register) {
        return emit_fast_one_plus(builder, op, x, factor);
      });
      const Floats results = compiled(inputs);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        const double u = factor * inputs[i];
        const double wanted = op == UnaryOp::exp    ? 1 + std::exp(u)
                              : op == UnaryOp::tanh ? 2 / (1 + std::exp(-2 * u))
                                                    : std::erfc(-u);
        if (std::isnan(wanted) || std::abs(u) > 100) {
          ASSERT_EQ(error_in_ulps(results[i], Scalar::from_double(DType::f32, wanted)), 0) << u;
        } else if (wanted > 1e38) {
          ASSERT_GT(results[i], 9e37) << u;
        } else {
          ASSERT_NEAR(results[i], wanted, op == UnaryOp::erf ? 1.5e-5 : 1e-5 * wanted + 1e-38) << u;
        }
      }
    }
  }
}

TEST(Math, PowIsWithinOneUlpAndHasTheSpecialCasesOfC) {
  Floats bases;
  Floats exponents;
  for (const float base : landmarks()) {
    for (const float exponent : landmarks()) {
      bases.push_back(base);
      exponents.push_back(exponent);
    }
  }
  // Random exponents would nearly all overflow or underflow; these spread the results evenly.
  test::Random random(1);
  for (int i = 0; i < 1 << 17; ++i) {
    bases.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(random() >> 33)));
    const double binades = static_cast<double>(random() % 280000) / 1000 - 151;
    exponents.push_back(static_cast<float>(binades / std::log2(bases.back())));
  }
  const Floats results = Compiled(power)(bases, exponents);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Scalar expected = apply(BinaryOp::pow, scalar(bases[i]), scalar(exponents[i]));
    ASSERT_LE(error_in_ulps(results[i], expected), 1) << bases[i] << " ^ " << exponents[i];
  }
}

TEST(Math, PowIsExactWhereTheResultIsAnF32) {
  EXPECT_EQ(Compiled(power)({3, -3, 10, 81, 4095, 2, 7}, {2, 15, 10, 0.25, 2, -149, 1}),
            (Floats{9, -14348907, 1e10, 3, 16769025, 0x1p-149, 7}));
}

}  // namespace
}  // namespace plait::loop
