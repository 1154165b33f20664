#include <gmock/gmock.h>
#include <plait/error.hpp>

#include "loop/builder.hpp"

namespace plait::loop {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Routine clipping_routine(const std::string& extent_name, Scalar floor, sym::Bounds bounds = {0}) {
  Builder builder;
  const Buffer data = builder.new_buffer(DType::f32);
  const Symbol count = Symbol::bounded(extent_name, bounds);
  builder.repeat(count, [&](const Expr& i) {
    const Register x = builder.load({data, i}, 4);
    const Register clipped = builder.binary(BinaryOp::max, x, builder.literal(floor));
    builder.store({data, i}, builder.reduce_lanes(BinaryOp::add, clipped));
  });
  return {Routine::Kind::helper, extent_name, {data}, {count}, builder.finish()};
}

const Scalar half = Scalar::from_double(DType::f32, 0.5);

TEST(LoopPrinter, WritesOneLineForEachInstruction) {
  const Program program = {{clipping_routine("rows", half)}, {Routine::Kind::host}};
  EXPECT_EQ(to_string(program), R"(helper rows.0(b0: f32, rows0: 0..) {
  for i1 in 0 .. rows0 {
    %0: f32x4 = b0[i1]
    %1: f32 = 0.5
    %2: f32x4 = splat %1
    %3: f32x4 = max %0, %2
    %4: f32 = reduce_add %3
    b0[i1] <- %4
  }
}

host() {
}
)");
}

TEST(LoopPrinter, BodyTextIgnoresNamesButNotBoundsOrBits) {
  const std::string text = body_text(clipping_routine("rows", half));
  EXPECT_EQ(body_text(clipping_routine("columns", half)), text);
  EXPECT_NE(body_text(clipping_routine("rows", half, {1})), text);
  const auto with_bits = [](std::uint64_t bits) {
    return body_text(clipping_routine("rows", Scalar::from_bits(DType::f32, bits)));
  };
  EXPECT_NE(with_bits(0), with_bits(0x80000000));
  EXPECT_NE(with_bits(0x7fc00000), with_bits(0x7fc00001));
}

TEST(LoopBuilder, GivesIndicesTightBounds) {
  Builder builder;
  const Symbol count = Symbol::extent("count");
  std::vector<Expr> indices;
  const auto keep = [&](const Expr& index) { indices.push_back(index); };
  builder.repeat(count, keep);
  builder.repeat(Symbol::bounded("begin", {2, 5}), 9, keep);
  ASSERT_EQ(indices.size(), 2);
  EXPECT_TRUE(prove_less(indices[0], count));
  const Expr named = builder.let(indices[1] * 2);
  EXPECT_TRUE(named.symbol());
  EXPECT_EQ(named.bounds().lowest, 4);
  EXPECT_EQ(named.bounds().highest, 16);
}

TEST(LoopBuilder, EmitsNothingForWhatIsKnownAlready) {
  Builder builder;
  const Symbol count = Symbol::extent("count");
  const Register x = builder.literal(half);
  const Expr lane = builder.lanes(8);
  int runs = 0;
  builder.repeat(0, [&](const Expr&) { runs += 100; });
  builder.repeat(count, Expr(count) + 1, [&](const Expr& i) { runs += i == count ? 1 : 100; });
  builder.when_less(count, 0, [&] { runs += 100; }, [&] { ++runs; });
  EXPECT_EQ(runs, 2);
  EXPECT_EQ(builder.cast(x, DType::f32), x);
  EXPECT_EQ(builder.bitcast(x, DType::f32), x);
  EXPECT_EQ(builder.let(count), count);
  EXPECT_EQ(builder.let(lane + count), lane + count);
  EXPECT_EQ(builder.finish().size(), 2);
}

struct Mistake {
  const char* message;
  std::function<void(Builder&, Buffer, Register)> make;
  Routine::Kind kind = Routine::Kind::kernel;
};

const std::vector<Mistake> mistakes = {
    {"register is out of scope",
     [](Builder& builder, Buffer data, Register x) {
       builder.repeat(2, [&](const Expr& i) { x = builder.load({data, i}); });
       builder.store({data, 0}, x);
     }},
    {"symbol \"i\" is out of scope",
     [](Builder& builder, Buffer, Register) {
       Expr escaped;
       builder.repeat(2, [&](const Expr& i) { escaped = i; });
       builder.index(escaped);
     }},
    {"buffer is out of scope",
     [](Builder& builder, Buffer, Register) { builder.load({builder.new_buffer(DType::f32), 0}); }},
    {"bound twice",
     [](Builder& builder, Buffer, Register) { builder.bind(builder.lanes(4), builder.index(0)); }},
    {"varies over other lanes",
     [](Builder& builder, Buffer data, Register) { builder.load({data, builder.lanes(4)}, 8); }},
    {"power of two", [](Builder& builder, Buffer, Register x) { builder.splat(x, 3); }},
    {"wrong dtype, at: b0[0] <- %1",
     [](Builder& builder, Buffer data, Register) { builder.store({data, 0}, builder.index(1)); }},
    {"wrong dtype",
     [](Builder& builder, Buffer data, Register x) { builder.load({data, 0}, 4, x); }},
    {"wrong lanes",
     [](Builder& builder, Buffer, Register x) {
       builder.when(builder.cast(builder.splat(x, 4), DType::boolean), nullptr);
     }},
    {"no arithmetic", [](Builder& builder, Buffer,
                         Register x) { builder.unary(UnaryOp::neg, builder.cast(x, DType::f16)); }},
    {"does not take",
     [](Builder& builder, Buffer, Register x) { builder.binary(BinaryOp::bit_or, x, x); }},
    {"differ in size", [](Builder& builder, Buffer, Register x) { builder.bitcast(x, DType::i8); }},
    {"only a variable", [](Builder& builder, Buffer, Register x) { builder.assign(x, x); }},
    {"number of operands", [](Builder& builder, Buffer, Register) { builder.emit(Assign{}); }},
    {"above 0", [](Builder& builder, Buffer, Register) { builder.emit(Fail{0}); }},
    {"helper cannot fail", [](Builder& builder, Buffer, Register) { builder.emit(Fail{1}); },
     Routine::Kind::helper},
    {"only the host launches", [](Builder& builder, Buffer, Register) { builder.emit(Launch{}); }},
    {"only the host allocates",
     [](Builder& builder, Buffer, Register) { builder.emit(Allocate{}); }},
    {"no such routine", [](Builder& builder, Buffer, Register) { builder.emit(Call{5}); }},
    {"number of arguments", [](Builder& builder, Buffer, Register) { builder.emit(Call{0}); }},
    {"kernels are launched", [](Builder& builder, Buffer, Register) { builder.emit(Launch{}); },
     Routine::Kind::host},
};

TEST(LoopVerifier, NamesEachMistake) {
  for (const Mistake& mistake : mistakes) {
    Program program = {{clipping_routine("rows", half)}, {Routine::Kind::host}};
    EXPECT_NO_THROW(verify(program));
    Builder builder;
    const Buffer data = builder.new_buffer(DType::f32);
    mistake.make(builder, data, builder.literal(half));
    const std::vector integers = {Symbol::extent("task"), Symbol::extent("worker")};
    Routine& routine =
        mistake.kind == Routine::Kind::host ? program.host : program.routines.emplace_back();
    routine = {mistake.kind, "wrong", {data}, integers, builder.finish()};
    EXPECT_THAT([&] { verify(program); }, ThrowsMessage<Error>(HasSubstr(mistake.message)));
  }
}

}  // namespace
}  // namespace plait::loop
