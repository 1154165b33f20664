// Each way for a cache to grow, with each way to keep it. Tensors are [2, positions, 6].

#include <gmock/gmock.h>
#include <plait/plait.hpp>

#include <algorithm>
#include <cstring>

#include "driver/kv_cache/cache_buffer.hpp"
#include "driver/model.hpp"
#include "driver/run/runner.hpp"
#include "ir/build.hpp"
#include "ir/control/control.hpp"
#include "ir/decomposable/update_slice.hpp"
#include "reference/interpreter.hpp"
#include "support/gpu.hpp"
#include "support/samples.hpp"
#include "tensor/lazy/history.hpp"

namespace plait {
namespace {

enum class Spelling : std::uint8_t {
  concat,
  /// As GroupQueryAttention: with a total length from data, or from an extent.
  total_from_data,
  total_from_shape,
  /// As TensorScatter, and as its spelling in old files.
  linear,
  circular,
  scatter,
};

class KvCache : public testing::TestWithParam<Spelling> {
 public:
  using Value = ir::Value;
  static constexpr std::int64_t first_length = 40;
  static constexpr int cache_input = 1;
  static constexpr int steps = 9;

  [[nodiscard]] virtual Device device() const { return Device::cpu; }

  static bool grows() { return GetParam() <= Spelling::total_from_shape; }

  /// `start` is the first example's; the second is two positions behind.
  static Value present_of(const Value& past, const Value& x, const Value& start,
                          ir::Effects& effects) {
    const ir::Expr& length = past.shape()[1];
    const Value starts = start - ir::iota(2) * like(start, 2);
    switch (GetParam()) {
      case Spelling::concat: return ir::concat({past, x}, 1);
      case Spelling::total_from_shape:
        return update_slice({1, length + x.shape()[1], false, true}, past, x, starts);
      case Spelling::total_from_data: {
        const ir::Symbol total = ir::Symbol::extent("total");
        effects.binders.push_back(
            ir::make_node(ir::ToExtent{total}, {start + ir::from_extent(x.shape()[1])}));
        return update_slice({1, max(length, total), false, true}, past, x, starts);
      }
      case Spelling::linear: return update_slice({1, length}, past, x, starts);
      case Spelling::circular: return update_slice({1, length, true}, past, x, starts);
      case Spelling::scatter: break;
    }
    const Value places = ir::unsqueeze(starts, {1, 2}) + ir::unsqueeze(ir::iota(x.shape()[1]), {1});
    return ir::make(ir::Scatter{1, std::nullopt}, {past, broadcast_to(places, x.shape()), x});
  }

  /// From `x`, `past`, `start` and `column` to a sum and `present`. A bad column fails only after
  /// the update.
  [[nodiscard]] ir::Function decoder() const {
    ir::Effects effects;
    const Value present = present_of(past, x, start, effects);
    const Value y = ir::take(ir::reduce(BinaryOp::add, present, {1}), column, 1);
    return {{x, past, start, column}, {y, present}, effects};
  }

  static Model model_of(const ir::Function& f) {
    return driver::make_model(f, {{"x"}, {"past"}, {"start"}, {"column"}}, {{"y"}, {"present"}});
  }

  Array rows(std::int64_t count) {
    return test::sample(DType::f32, {2, count, 6}, test::integers(1, 9), random);
  }

  /// In place, an update that drops the rest does not clear it, so there it starts as zeros.
  Array first_cache(std::int64_t length = first_length) {
    Array cache = rows(length);
    for (std::int64_t example = 0; grows() && example < 2; ++example) {
      const std::int64_t used = first_length - 2 * example;
      std::fill_n(static_cast<float*>(cache.data()) + (example * length + used) * 6,
                  (length - used) * 6, 0);
    }
    return cache;
  }

  static Array integer(std::int64_t value) { return Array::from<std::int64_t>({value}, {}); }

  /// A cache that does not grow is written over old entries, and a circular one round its end.
  static std::int64_t start_at(int step) {
    return step + (grows() ? first_length : GetParam() == Spelling::circular ? 37 : 20);
  }

  std::vector<Array> inputs_at(int step, const Array& cache, std::int64_t at_column = 3) {
    return {rows(1), cache, integer(start_at(step)), integer(at_column)};
  }

  static std::vector<Array> without_cache(std::vector<Array> inputs) {
    inputs.erase(inputs.begin() + cache_input);
    return inputs;
  }

  static std::ptrdiff_t copies_in(const Profile& profile) {
    return std::ranges::count_if(profile.kernels, [](const KernelTime& kernel) {
      return kernel.name.starts_with("copy") || kernel.name.find("concat") != std::string::npos;
    });
  }

  /// Stops a call at each place where it asks, until one gets through.
  static void stop_everywhere(const std::function<void(const RunOptions&)>& run,
                              const std::function<void()>& expect_unchanged) {
    for (int allowed = 0;; ++allowed) {
      try {
        return run({.should_stop = [left = allowed]() mutable { return left-- <= 0; }});
      } catch (const Stopped&) {
        expect_unchanged();
      }
    }
  }

  void check_session() {
    const ir::Function f = decoder();
    StatefulSession session(model_of(f), {{"present", "past"}}, {.device = device()});
    Array cache = first_cache();
    session.set_state("past", cache);
    const auto expect_state = [&] {
      EXPECT_EQ(test::difference(session.get_state("past"), cache), "");
    };
    for (int step = 0; step < steps; ++step) {
      EXPECT_THROW(session.run(without_cache(inputs_at(step, cache, 6))), Error);
      expect_state();
      const std::vector<Array> inputs = inputs_at(step, cache);
      // The first step may make room.
      if (step > 0) {
        EXPECT_EQ(copies_in(session.profile(without_cache(inputs))), 0);
      }
      const std::vector<Array> expected = reference::interpret(f, inputs);
      stop_everywhere(
          [&](const RunOptions& options) {
            EXPECT_EQ(test::difference(session.run(without_cache(inputs), options)[0], expected[0]),
                      "");
          },
          expect_state);
      cache = expected[1];
      expect_state();
    }
  }

  void check_loop() {
    ir::Effects effects;
    const Value all = ir::parameter("x", {DType::f32, {ir::Symbol::extent("steps"), 2, 1, 6}});
    const auto step = [&](const std::vector<Value>& at, ir::Effects& inner) {
      const Value present = present_of(at[0], at[2], at[1], inner);
      return std::vector{present, at[1] + like(start, 1), ir::reduce(BinaryOp::add, present, {1})};
    };
    const std::vector<Value> last = ir::scan({past, start}, {{all}, all.shape()[0]}, step, effects);
    const ir::Function f({all, past, start, column}, {last[2], last[0]}, effects);
    const Executable executable = compile(model_of(f), {.device = device()});
    for (const std::int64_t count : {0, 1, grows() ? 150 : 19}) {
      const std::vector<Array> inputs = {
          test::sample(DType::f32, {count, 2, 1, 6}, test::integers(1, 9), random),
          rows(first_length), integer(start_at(0)), integer(0)};
      const std::vector<Array> expected = reference::interpret(f, inputs);
      const std::vector<Array> actual = executable.run(inputs);
      EXPECT_EQ(test::difference(actual[0], expected[0]), "");
      EXPECT_EQ(test::difference(actual[1], expected[1]), "");
      // Only where the room doubles.
      EXPECT_LE(copies_in(executable.profile(inputs)), grows() ? 3 : 0);
    }
  }

  /// As `jit` calls it.
  void check_given_up() {
    const ir::Function f = decoder();
    const driver::RunnerPtr runner = driver::make_runner(f, {.device = device()}, {{1, 1}});
    Array cache = first_cache();
    Array held = Mirror::of(cache.copy());
    for (int step = 0; step < steps; ++step) {
      EXPECT_THROW(std::ignore = runner->run(inputs_at(step, held, 6), 1, {}, nullptr), Error);
      EXPECT_EQ(test::difference(held, cache), "");
      std::vector<Array> inputs = inputs_at(step, cache);
      cache = reference::interpret(f, inputs)[1];
      inputs[cache_input] = held;
      Profile profile;
      held = runner->run(inputs, 2, {}, &profile)[1];
      if (step > 0) {
        EXPECT_EQ(copies_in(profile), 0);
      }
    }
    EXPECT_EQ(test::difference(held, cache), "");
  }

  /// A cache that can grow is given all its room beforehand, as ONNX Runtime wants it.
  void check_shared() {
    const ir::Function f = decoder();
    const driver::RunnerPtr runner = driver::make_runner(f, {.device = device()});
    const bool has_room = GetParam() == Spelling::total_from_data;
    Array cache = first_cache(has_room ? 60 : first_length);
    Array memory = rows(60);
    std::memcpy(memory.data(), cache.data(), cache.bytes());
    const auto shared = [&] { return Array::view(DType::f32, cache.shape(), memory.data()); };
    const auto expect_state = [&] { EXPECT_EQ(test::difference(shared(), cache), ""); };
    const auto run = [&](std::vector<Array> inputs, RunOptions options,
                         Profile* profile = nullptr) {
      inputs[cache_input] = shared();
      options.outputs = {{}, {static_cast<std::byte*>(memory.data()), memory.bytes()}};
      EXPECT_EQ(runner->run(inputs, 2, options, profile)[1].data(), memory.data());
    };
    for (int step = 0; step < steps; ++step) {
      const std::vector<Array> inputs = inputs_at(step, cache);
      const auto refuse = [](const std::vector<Array>& /*results*/) { throw Error("refused"); };
      EXPECT_THROW(run(inputs_at(step, cache, 6), {}), Error);
      EXPECT_THROW(run(inputs, {.check_results = refuse}), Error);
      EXPECT_THROW(run(inputs, {.memory_limit = 8}), Error);
      expect_state();
      Profile profile;
      stop_everywhere([&](const RunOptions& options) { run(inputs, options, &profile); },
                      expect_state);
      cache = reference::interpret(f, inputs)[1];
      expect_state();
      // The second example of a dense array has to move for the first to grow.
      if (device() == Device::cpu) {
        EXPECT_EQ(copies_in(profile), grows() && !has_room ? 1 : 0);
      }
    }
  }

  const Value x = ir::parameter("x", {DType::f32, {2, ir::Symbol::extent("n"), 6}});
  const Value past = ir::parameter("past", {DType::f32, {2, ir::Symbol::extent("p"), 6}});
  const Value start = ir::parameter("start", {DType::i64, {}});
  const Value column = ir::parameter("column", {DType::i64, {}});
  test::Random random;
};

class GpuKvCache : public KvCache {
  [[nodiscard]] Device device() const override { return test::gpu_device(); }
};

TEST_P(KvCache, IsNotCopiedInASession) { check_session(); }
TEST_P(KvCache, IsNotCopiedInABufferThatIsBothPastAndPresent) { check_shared(); }
TEST_P(KvCache, IsNotCopiedInALoop) { check_loop(); }
TEST_P(KvCache, IsNotCopiedIfItIsGivenUp) { check_given_up(); }

TEST_P(GpuKvCache, IsNotCopiedInASession) { check_session(); }
TEST_P(GpuKvCache, MayHaveABufferThatIsBothPastAndPresent) { check_shared(); }
TEST_P(GpuKvCache, IsNotCopiedInALoop) { check_loop(); }

INSTANTIATE_TEST_SUITE_P(Each, KvCache,
                         testing::Values(Spelling::concat, Spelling::total_from_data,
                                         Spelling::total_from_shape, Spelling::linear,
                                         Spelling::circular, Spelling::scatter));
INSTANTIATE_TEST_SUITE_P(Gpu, GpuKvCache,
                         testing::Values(Spelling::total_from_data, Spelling::circular));

TEST(SharedBuffer, OfOneExampleIsAppendedToWhereItIs) {
  const ir::Value past = ir::parameter("past", {DType::f32, {1, ir::Symbol::extent("p"), 2}});
  const ir::Value x = ir::parameter("x", {DType::f32, {1, 1, 2}});
  const driver::RunnerPtr runner = driver::make_runner({{past, x}, {ir::concat({past, x}, 1)}}, {});
  std::vector<float> memory = {1, 2, 0, 0, 0, 0};
  const auto append = [&](std::int64_t length, float value) {
    const std::vector<Array> inputs = {Array::view(DType::f32, {1, length, 2}, memory.data()),
                                       Array::from<float>({value, -value}, {1, 1, 2})};
    Profile profile;
    std::ignore = runner->run(inputs, 1, {{std::as_writable_bytes(std::span(memory))}}, &profile);
    for (const KernelTime& kernel : profile.kernels) EXPECT_EQ(kernel.result, "f32[1, 1, 2]");
  };
  append(1, 3);
  append(2, 4);
  EXPECT_THAT([&] { append(3, 5); }, testing::ThrowsMessage<Error>(testing::HasSubstr(
                                         "output 0 needs 32 bytes, but was given 24")));
  EXPECT_THAT(memory, testing::ElementsAre(1, 2, 3, -3, 4, -4));
}

constexpr Axis sequence{"sequence"};
constexpr Axis token{"token"};

/// Where the elements of a computed tensor lie, with or without room to spare.
const void* memory_of(const Tensor& x) {
  return driver::CacheBuffer::of(*tensor::cell_of(x)->value, 1, false)->buffer().data();
}

TEST(JitCaches, StayWhereTheyAreIfTheyAreGivenUp) {
  const auto append =
      jit([](const Tensor& cache,
             const Tensor& value) { return concat({cache, broadcast(value, {token(1)})}, token); },
          {.dynamic = {token}});
  const auto write = jit([](const Tensor& cache, const Tensor& value) {
    return update_slice(cache, broadcast(value, {token(1)}), cast(value, DType::i32), token);
  });
  const auto values = [](float first) { return Tensor::from<float>({first, 0}, {sequence(2)}); };
  const Tensor ones = Tensor::from(std::vector<float>(6, 1), {sequence(2), token(3)});

  Tensor growing = append(append(ones, values(2)), values(3));
  const void* const buffer = memory_of(growing);
  EXPECT_EQ(sum(growing).to_vector<float>().front(), 11);
  growing = append(std::move(growing), values(4));
  EXPECT_EQ(memory_of(growing), buffer);
  // One that is still held keeps its own elements.
  const Tensor held = growing;
  growing = append(std::move(growing), values(5));
  EXPECT_THAT(held.to_vector<float>(), testing::ElementsAre(1, 1, 1, 2, 3, 4, 1, 1, 1, 0, 0, 0));
  EXPECT_EQ(sum(growing).to_vector<float>().front(), 20);

  Tensor fixed = write(ones, values(1));
  const void* const table = memory_of(fixed);
  fixed = write(std::move(fixed), values(2));
  EXPECT_EQ(memory_of(fixed), table);
  EXPECT_THAT([&] { write(std::move(fixed), values(3)); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("starts at 3 is out of range")));
  EXPECT_THAT(fixed.to_vector<float>(), testing::ElementsAre(1, 1, 2, 0, 1, 1));
}

}  // namespace
}  // namespace plait
