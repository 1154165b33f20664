// What a host program relies on: its own memory, limits, stopping, threads and its floating-point
// mode.

#include <gmock/gmock.h>
#include <malloc.h>
#include <plait/plait.hpp>

#include <array>
#include <atomic>
#include <cfenv>
#include <cstring>
#include <random>
#include <thread>

namespace plait {
namespace {

struct Embedded : testing::Test {
  static constexpr Axis row{"row"};
  static constexpr Axis column{"column"};
  static constexpr Axis feature{"feature"};
  static constexpr int width = 32;

  /// For rows of `value`, each element of the first result is `1024 * value`; the second is
  /// negated.
  static Executable two_layers(int threads = 2) {
    const Tensor w = full({column(width), feature(width)}, 1.0F);
    const auto f = [&](const Tensor& x) {
      return std::pair(contract(contract(x, w, {column}), w, {feature}), -x);
    };
    return compile(trace(f, {.dynamic = {row}}, zeros({row(2), column(width)})),
                   {.threads = threads});
  }

  static Array rows_of(std::int64_t count, float value) {
    return Array::from(std::vector<float>(count * width, value), {count, width});
  }

  static bool is_right(const std::vector<Array>& outputs, std::int64_t count, float value) {
    return outputs[0].to_vector<float>() ==
               std::vector<float>(count * width, width * width * value) &&
           outputs[1].to_vector<float>() == std::vector<float>(count * width, -value);
  }

  static std::span<std::byte> room(Array& array) {
    return {static_cast<std::byte*>(array.data()), array.bytes()};
  }
  static Array bytes(std::size_t count) {
    return Array::allocate(DType::u8, {static_cast<std::int64_t>(count)});
  }

  static auto refuses(const std::string& cause) {
    return testing::ThrowsMessage<Error>(testing::HasSubstr(cause));
  }

  /// Goes on for as long as its input is not negative, which a step keeps it.
  static Executable endless(const Shape& shape, const std::function<Tensor(const Tensor&)>& step) {
    const auto f = [&](const Tensor& start) {
      using State = std::pair<Tensor, Tensor>;
      return while_loop([](const State& s) { return s.first >= 0; },
                        [&](const State& s) { return State(s.first, step(s.second)); },
                        State(start, full(shape, 1.0F) * start));
    };
    return compile(trace(f, Tensor::from<float>({1}, {})));
  }
};

TEST_F(Embedded, ACallerOwnsTheOutputsAndTheWorkspace) {
  const Executable model = two_layers();
  const std::vector<Array> inputs = {rows_of(70, 3)};
  const Needs needs = model.needs(inputs);
  EXPECT_THAT(needs.output_shapes, testing::Each(testing::ElementsAre(70, width)));
  ASSERT_GT(needs.workspace_bytes, 0);
  Array workspace = bytes(needs.workspace_bytes);
  Array first = bytes(inputs[0].bytes());
  Array second = bytes(inputs[0].bytes() + 100);
  const std::vector<Array> outputs = model.run(
      inputs,
      {.outputs = {room(first), room(second)}, .workspace = room(workspace), .memory_limit = 0});
  EXPECT_TRUE(is_right(outputs, 70, 3));
  EXPECT_EQ(outputs[0].data(), first.data());
  EXPECT_EQ(outputs[1].data(), second.data());
  EXPECT_TRUE(is_right(model.run(inputs, {.outputs = {{}, room(second)}}), 70, 3));
}

TEST_F(Embedded, MemoryThatCannotServeIsRefused) {
  const Executable model = two_layers();
  std::vector<Array> inputs = {rows_of(5, 1)};
  Array large = bytes(model.needs(inputs).workspace_bytes + 1024);
  const auto run = [&](const RunOptions& options) {
    return [&, options] { return model.run(inputs, options); };
  };
  EXPECT_THAT(run({.outputs = {room(large)}}), refuses("room for 2 outputs, but got it for 1"));
  EXPECT_THAT(run({.outputs = {room(large).first(639), {}}}),
              refuses("output 0 needs 640 bytes, but was given 639"));
  EXPECT_THAT(run({.outputs = {{}, room(inputs[0])}}), refuses("output 1 overlaps input 0"));
  EXPECT_THAT(run({.outputs = {room(large), room(large)}}), refuses("output 1 overlaps output 0"));
  EXPECT_THAT(run({.outputs = {room(large), {}}, .workspace = room(large)}),
              refuses("the workspace overlaps output 0"));
  EXPECT_THAT(run({.workspace = room(large).subspan(4)}), refuses("not aligned"));
  EXPECT_THAT(run({.workspace = room(large).first(64)}), refuses("the workspace needs"));
  EXPECT_TRUE(is_right(model.run(inputs), 5, 1));
}

TEST_F(Embedded, ALimitCountsTheOutputsAndTheWorkspaceWhateverCameBefore) {
  const Executable model = two_layers();
  const std::vector<Array> inputs = {rows_of(1000, 2)};
  const std::size_t total = model.needs(inputs).workspace_bytes + 2 * inputs[0].bytes();
  EXPECT_TRUE(is_right(model.run(inputs, {.memory_limit = total}), 1000, 2));
  EXPECT_THAT([&] { return model.run(inputs, {.memory_limit = total - 64}); },
              refuses("its limit is"));
  EXPECT_TRUE(is_right(model.run({rows_of(3, 2)}, {.memory_limit = total - 64}), 3, 2));
}

TEST_F(Embedded, ALimitEndsAValueThatGrowsForEver) {
  const Executable model = endless({row(1)}, [](const Tensor& x) { return concat({x, x}, row); });
  const std::vector<Array> inputs = {Array::from<float>({1}, {})};
  EXPECT_THAT([&] { return model.run(inputs, {.memory_limit = 1 << 20}); },
              refuses("its limit is 1048576"));
  EXPECT_THAT([&] { return model.needs(inputs); }, refuses("while: data decide the extent"));
}

TEST_F(Embedded, AnotherThreadStopsAnEndlessLoop) {
  for (const Shape& shape : {Shape{}, Shape{row(100)}}) {
    const Executable model = endless(shape, [](const Tensor& x) { return x + 1; });
    std::atomic<int> questions = 0;
    std::atomic<bool> stop = false;
    const std::jthread stopper([&] {
      while (questions < 50) std::this_thread::yield();
      stop = true;
    });
    const RunOptions options = {.should_stop = [&] { return ++questions > 0 && stop; }};
    EXPECT_THROW(static_cast<void>(model.run({Array::from<float>({1}, {})}, options)), Stopped);
    EXPECT_EQ(model.run({Array::from<float>({-1}, {})})[0].to_vector<float>().front(), -1);
  }
}

TEST_F(Embedded, ACallStopsWithinAKernelAndPassesOnWhatTheQuestionThrows) {
  const Executable model = two_layers(1);
  const std::vector<Array> inputs = {rows_of(10000, 1)};
  std::size_t questions = 0;
  EXPECT_TRUE(
      is_right(model.run(inputs, {.should_stop = [&] { return ++questions == 0; }}), 10000, 1));
  EXPECT_GT(questions, 2 * model.profile(inputs).kernels.size());
  const RunOptions throwing = {.should_stop = []() -> bool { throw std::out_of_range("mine"); }};
  EXPECT_THROW(static_cast<void>(two_layers().run(inputs, throwing)), std::out_of_range);
}

TEST_F(Embedded, TheFloatingPointModeIsNeitherHeededNorChanged) {
  const Model model =
      trace([](const Tensor& x) { return x / 3 + log(x - 1); }, full({row(1 << 16)}, 1.0F));
  std::vector<float> values(1 << 16);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i);
  const std::vector<Array> inputs = {Array::from(values, {1 << 16})};
  for (const CompileOptions& options :
       {CompileOptions{.threads = 3}, {.device = Device::reference}}) {
    const Array usual = compile(model, options).run(inputs)[0];
    std::fesetround(FE_UPWARD);
    std::feclearexcept(FE_ALL_EXCEPT);
    const int traps = feenableexcept(FE_DIVBYZERO | FE_INVALID) < 0 ? 0 : FE_DIVBYZERO | FE_INVALID;
    const Array unusual = compile(model, options).run(inputs)[0];
    const std::array found = {std::fegetround(), fegetexcept(),
                              std::fetestexcept(FE_DIVBYZERO | FE_INVALID)};
    const volatile float three = 3;
    const volatile float upward = -1 / three;
    std::fesetenv(FE_DFL_ENV);
    EXPECT_THAT(found, testing::ElementsAre(FE_UPWARD, traps, 0));
    EXPECT_GT(static_cast<float>(upward), -1.0F / 3);
    EXPECT_EQ(std::memcmp(unusual.data(), usual.data(), usual.bytes()), 0);
  }
}

TEST_F(Embedded, EightThreadsMakeManyCallsAtRandomSizesInFlatMemory) {
  const Executable model = two_layers();
  std::atomic<int> wrong = 0;
  const auto call = [&](int calls_each) {
    std::array<std::jthread, 8> threads;
    for (std::size_t seed = 0; seed < threads.size(); ++seed) {
      threads[seed] = std::jthread([&, seed] {
        std::minstd_rand random(seed + calls_each);
        for (int i = 0; i < calls_each; ++i) {
          const auto count = static_cast<std::int64_t>(random() % (i % 64 == 0 ? 300 : 4));
          const auto value = static_cast<float>(random() % 100);
          if (!is_right(model.run({rows_of(count, value)}), count, value)) ++wrong;
        }
      });
    }
  };
  const auto held = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  call(500);
  const std::size_t before = held();
  call(12'500);
  EXPECT_EQ(wrong, 0);
  // The first round need not have had all eight calls at once, each with a workspace of its own.
  EXPECT_LE(held(), before + 8 * (model.needs({rows_of(300, 0)}).workspace_bytes + 4096));
}

}  // namespace
}  // namespace plait
