#include <gmock/gmock.h>
#include <plait/error.hpp>

#include <cstring>

#include "support/lanewise.hpp"

namespace plait::testing {
namespace {

using loop::Buffer;
using loop::Builder;
using loop::Register;
using loop::Routine;
using sym::Expr;
using sym::Symbol;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// Far outside any mapping.
constexpr std::int64_t wild = std::int64_t{1} << 50;

enum class Mask : std::uint8_t { none, scalar, vector };

/// A way to find each lane's place.
struct Access {
  const char* name;
  std::function<Expr(const Expr& lane, const Expr& zero_or_one)> offset;
  /// The places come from a vector register.
  bool is_bound = false;
};

const std::vector<Access> accesses = {
    {"contiguous", [](const Expr& lane, const Expr&) { return lane + 1; }},
    {"one place", [](const Expr&, const Expr&) { return Expr(2); }},
    {"stride 0 or 1", [](const Expr& lane, const Expr& flag) { return lane * flag; }},
    {"run-time stride", [](const Expr& lane, const Expr& flag) { return lane * (flag + 2); }},
    {"backwards", [](const Expr& lane, const Expr&) { return 20 - lane; }},
    {"wrapping", [](const Expr& lane, const Expr& flag) { return mod(lane + flag, 3); }},
    {"gathered", [](const Expr& lane, const Expr&) { return floor_div(lane * 3, 2); }, true},
};

/// A kernel that loads through an access into a row, and stores the source's start through it.
class AccessKernel {
 public:
  AccessKernel(const Access& access, DType dtype, int lanes, Mask mask)
      : access_(access), dtype_(dtype), lanes_(lanes), mask_(mask), run_(program()) {}

  /// The lanes below `on` are on.
  void expect_right(std::int64_t flag, std::int64_t on) const {
    Array source = pattern(1);
    Array loaded = pattern(2);
    Array stored = pattern(3);
    Array expected_loaded = pattern(2);
    Array expected_stored = pattern(3);
    for (int lane = 0; lane < lanes_; ++lane) {
      const bool is_on = mask_ == Mask::none || (mask_ == Mask::vector ? lane : 0) < on;
      const std::int64_t place = *access_.offset(lane, flag).constant();
      set_element(expected_loaded, lane, is_on ? element(source, place) : traits(dtype_).zero);
      if (is_on) set_element(expected_stored, place, element(source, lane));
    }
    const std::int64_t base = mask_ != Mask::none && on == 0 ? wild : 0;
    run_({source.data(), loaded.data(), stored.data()}, {base, flag, on});
    EXPECT_EQ(std::memcmp(loaded.data(), expected_loaded.data(), loaded.bytes()), 0);
    EXPECT_EQ(std::memcmp(stored.data(), expected_stored.data(), stored.bytes()), 0);
  }

 private:
  [[nodiscard]] Array pattern(int seed) const {
    Array array = Array::allocate(dtype_, {64});
    for (int at = 0; at < array.size(); ++at) {
      set_element(array, at, Scalar::from_integer(dtype_, (at + seed) % 3 * (at + 20 * seed)));
    }
    return array;
  }

  [[nodiscard]] loop::Program program() const {
    Builder builder;
    const Buffer source = builder.new_buffer(dtype_);
    const Buffer loaded = builder.new_buffer(dtype_);
    const Buffer stored = builder.new_buffer(dtype_);
    const Symbol base = Symbol::extent("base");
    const Symbol flag = Symbol::bounded("flag", {0, 1});
    const Symbol on = Symbol::extent("on");
    const Symbol lane = builder.lanes(lanes_);
    std::optional<Register> mask;
    if (mask_ != Mask::none) {
      const Register own = mask_ == Mask::vector ? builder.index(lane, lanes_) : builder.index(0);
      mask = builder.compare(CompareOp::less, own, builder.index(on));
    }
    Expr offset = access_.offset(lane, flag);
    if (access_.is_bound) offset = builder.bind(builder.index(offset, lanes_));
    builder.store({loaded, lane}, builder.load({source, offset + base}, lanes_, mask));
    builder.store({stored, offset + base}, builder.load({source, lane}, lanes_), mask);
    return launch_once({.buffers = {source, loaded, stored},
                        .integers = {base, flag, on},
                        .body = builder.finish()});
  }

  Access access_;
  DType dtype_;
  int lanes_;
  Mask mask_;
  CompiledLoops run_;
};

TEST(CompiledAccess, ReachesEachLanesPlaceAndNoneThatIsMaskedOff) {
  const std::vector<std::pair<DType, int>> types = {{DType::f32, 1},     {DType::f32, 8},
                                                    {DType::boolean, 8}, {DType::bf16, 4},
                                                    {DType::i8, 2},      {DType::f64, 16}};
  for (const Access& access : accesses) {
    for (const auto& [dtype, lanes] : types) {
      for (const Mask mask : {Mask::none, Mask::scalar, Mask::vector}) {
        SCOPED_TRACE(::testing::Message() << access.name << ", " << to_string(dtype) << "x" << lanes
                                          << ", mask " << static_cast<int>(mask));
        const AccessKernel kernel(access, dtype, lanes, mask);
        for (const std::int64_t on : {0, 1, 3, 99}) {
          kernel.expect_right(0, on);
          kernel.expect_right(1, on);
        }
      }
    }
  }
}

TEST(CompiledAccess, AnAliasSeesItsParentsBytesAtAnyAlignment) {
  Builder builder;
  const Buffer bytes = builder.new_buffer(DType::u8);
  const Symbol lane = builder.lanes(4);
  const Buffer words = builder.alias(DType::u32, {bytes, 1});
  builder.store({bytes, 1}, builder.literal(Scalar::from_integer(DType::u8, 1)));
  builder.store({words, lane}, builder.literal(Scalar::from_integer(DType::u32, 0x07070707)));
  builder.emit(loop::Prefetch{{words, wild}});
  builder.store({bytes, 18}, builder.load({bytes, 1}));
  std::vector<std::uint8_t> memory(19);
  CompiledLoops(launch_once({.buffers = {bytes}, .body = builder.finish()}))({memory.data()});
  std::vector<std::uint8_t> expected(19, 7);
  expected[0] = expected[17] = 0;
  EXPECT_EQ(memory, expected);
}

TEST(CompiledControl, VariablesCarryValuesThroughLoopsAndBranches) {
  Builder builder;
  const Buffer out = builder.new_buffer(DType::i64);
  const Symbol begin = Symbol::extent("begin");
  const Symbol end = Symbol::bounded("end");
  const Register sum = builder.variable(builder.index(0));
  const auto add = [&](const Expr& value) {
    builder.assign(sum, builder.binary(BinaryOp::add, sum, builder.index(value)));
  };
  builder.repeat(begin, end, [&](const Expr& i) {
    builder.when_less(
        i, 3, [&] { builder.repeat(i, [&](const Expr&) { add(100); }); }, [&] { add(i); });
  });
  builder.store({out, 0}, sum);
  const CompiledLoops run(
      launch_once({.buffers = {out}, .integers = {begin, end}, .body = builder.finish()}));
  const auto total = [&](std::int64_t from, std::int64_t to) {
    std::int64_t result = -1;
    run({&result}, {from, to});
    return result;
  };
  EXPECT_EQ(total(0, 6), 312);
  EXPECT_EQ(total(2, 4), 203);
  EXPECT_EQ(total(4, 4), 0);
  EXPECT_EQ(total(4, -1), 0);
}

Routine scaling_helper() {
  Builder builder;
  const Buffer place = builder.new_buffer(DType::i64);
  const Symbol factor = Symbol::bounded("factor");
  builder.store({place, 0},
                builder.binary(BinaryOp::mul, builder.load({place, 0}), builder.index(factor)));
  return {Routine::Kind::helper, "scale by", {place}, {factor}, builder.finish()};
}

/// Writes `task * factor` through the helper, or fails from task `limit` on: with 9 below task 6,
/// else 4.
Routine filling_kernel() {
  Builder builder;
  const Buffer out = builder.new_buffer(DType::i64);
  const std::vector<Symbol> integers = {Symbol::extent("task"), Symbol::extent("worker"),
                                        Symbol::bounded("factor"), Symbol::extent("limit")};
  const Symbol& task = integers[0];
  builder.when_less(task, integers[3], nullptr, [&] {
    builder.when_less(task, 6, [&] { builder.emit(loop::Fail{9}); });
    builder.emit(loop::Fail{4});
  });
  builder.store({out, task}, builder.index(task));
  builder.emit(loop::Call{0, {{out, task}}, {integers[2]}});
  return {Routine::Kind::kernel, "fill", {out}, integers, builder.finish()};
}

/// Reads a count from memory, fills a temporary that long, and an output from its last element.
loop::Program filling_program() {
  Builder builder;
  const Buffer input = builder.new_buffer(DType::i64);
  const Symbol limit = Symbol::extent("limit");
  const Symbol count = builder.bind(builder.load({input, 0}));
  builder.when_less(count, 1, [&] { builder.emit(loop::Fail{2}); });
  const Buffer temporary = builder.new_buffer(DType::i64);
  const Buffer output = builder.new_buffer(DType::i64);
  builder.emit(loop::Reserve{temporary, Expr(count) * 8, 0});
  builder.emit(loop::Launch{1, {{temporary, 0}}, {2, limit}, count, 7});
  builder.emit(loop::Allocate{output, 24, 0});
  const Symbol last = builder.bind(builder.load({temporary, Expr(count) - 1}));
  builder.emit(loop::Launch{1, {{output, 0}}, {last, 3}, 3, 8});
  return {{scaling_helper(), filling_kernel()},
          {Routine::Kind::host, "", {input}, {limit}, builder.finish()}};
}

TEST(CompiledHost, AllocatesLaunchesAndReportsFailures) {
  const CompiledLoops program(filling_program());
  const auto run = [&](std::int64_t count, std::int64_t limit) {
    return program({&count}, {limit}, {.threads = 3, .output_count = 1, .time_launches = true});
  };
  const runtime::CallResult result = run(10, 10);
  ASSERT_EQ(result.status, 0);
  const Array output = Array::view(DType::i64, {3}, result.outputs[0].get());
  EXPECT_THAT(output.to_vector<std::int64_t>(), ElementsAre(0, 18, 36));
  EXPECT_EQ(result.workspace_bytes, 80);
  ASSERT_EQ(result.launches.size(), 2);
  EXPECT_EQ(result.launches[1].site, 8);

  EXPECT_EQ(run(0, 10).status, 2);
  EXPECT_EQ(run(6, 4).status, 9);
  EXPECT_EQ(run(10, 4).status, 4);
  EXPECT_EQ(run(10, 4).launches.size(), 1);
  EXPECT_EQ(run(std::int64_t{1} << 58, 0).status, loop::out_of_memory);
}

/// The register tile of a matrix product: 6 rows by 2 vectors, 4 steps a trip, and then a ReLU.
loop::Program tile_program(int lanes) {
  constexpr int rows = 6;
  constexpr int steps = 4;
  Builder builder;
  const std::vector buffers = {builder.new_buffer(DType::f32), builder.new_buffer(DType::f32),
                               builder.new_buffer(DType::f32)};
  const Symbol trips = Symbol::extent("trips");
  const Symbol stride = Symbol::extent("stride");
  const Expr lane = builder.lanes(lanes);
  const Register zero = builder.literal(traits(DType::f32).zero, lanes);
  std::vector<Buffer> left;
  Registers sums;
  for (int row = 0; row < rows; ++row) {
    left.push_back(builder.alias(DType::f32, {buffers[0], Expr(stride) * row}));
    sums.insert(sums.end(), {builder.variable(zero), builder.variable(zero)});
  }
  builder.repeat(trips, [&](const Expr& trip) {
    for (int step = 0; step < steps; ++step) {
      const Expr k = trip * steps + step;
      const Registers right = {builder.load({buffers[1], k * 2 * lanes + lane}, lanes),
                               builder.load({buffers[1], (k * 2 + 1) * lanes + lane}, lanes)};
      for (int row = 0; row < rows; ++row) {
        const Register factor = builder.load({left[row], k}, lanes);
        for (int half = 0; half < 2; ++half) {
          const Register sum = sums[2 * row + half];
          builder.assign(sum, builder.multiply_add(factor, right[half], sum));
        }
      }
    }
  });
  for (int sum = 0; sum < 2 * rows; ++sum) {
    builder.store({buffers[2], lane + sum * lanes}, builder.binary(BinaryOp::max, sums[sum], zero));
  }
  return launch_once({Routine::Kind::kernel, "tile", buffers, {trips, stride}, builder.finish()});
}

int occurrences(const std::string& text, const std::string& word) {
  int count = 0;
  for (auto at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

TEST(Assembly, KeepsARegisterTileInTheWidestRegisters) {
  struct Expected {
    Target target;
    const char* multiply_add;
    const char* widest;
    const char* stack;
  };
  for (const auto& [target, multiply_add, widest, stack] :
       {Expected{avx2_target(), "vfmadd", "%ymm", "(%rsp)"},
        Expected{avx512_target(), "vfmadd", "%zmm", "(%rsp)"},
        Expected{neon_target(), "fmla", ".4s", "[sp"}}) {
    const std::string assembly =
        backend::generate_assembly(tile_program(target.lanes(DType::f32)), target);
    const std::size_t first = assembly.find(multiply_add);
    const std::string loop = assembly.substr(first, assembly.rfind(multiply_add) - first);
    EXPECT_THAT(assembly, HasSubstr("tile.0:"));
    EXPECT_EQ(occurrences(assembly, multiply_add), 48) << assembly;
    EXPECT_THAT(loop, HasSubstr(widest));
    EXPECT_THAT(loop, Not(HasSubstr(stack)));
  }
}

TEST(Assembly, HasOneInstructionForAMaximumWithALiteral) {
  const std::string assembly = backend::generate_assembly(tile_program(8), avx2_target());
  EXPECT_EQ(occurrences(assembly, "vmaxps"), 12);
  EXPECT_THAT(assembly, Not(HasSubstr("vblend")));
}

TEST(Backend, RejectsAnUnknownArchitectureAndBrokenObjectCode) {
  EXPECT_THROW(backend::generate_objects(tile_program(4), {.triple = "abacus"}), Error);
  EXPECT_THROW(backend::load_code({{"not an object file"}}), Error);
  EXPECT_THROW(backend::load_code({}), Error);
}

}  // namespace
}  // namespace plait::testing
