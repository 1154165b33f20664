// A million scalar steps, as a compiled `while_loop` and as plain C++, in turns.

#include <plait/plait.hpp>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <utility>
#include <vector>

#include "stopwatch.hpp"

namespace {

using plait::Tensor;

constexpr std::int64_t steps = 1'000'000;
constexpr int rounds = 21;

/// `step` serves both sides: it takes the counter and the value, as numbers or as tensors.
template <class Number>
bool compare(const char* name, Number first, const auto& step) {
  using State = std::pair<Tensor, Tensor>;
  const auto compiled = plait::jit([&](const Tensor& x, const Tensor& count) {
    return while_loop([&](const State& s) { return s.first < count; },
                      [&](const State& s) { return State(s.first + 1, step(s.first, s.second)); },
                      State(count * 0, x))
        .second;
  });
  const Tensor start = Tensor::from<Number>({first}, {});
  const Tensor count = Tensor::from<std::int64_t>({steps}, {});
  // Volatile, so that the C++ compiler neither knows the loop's inputs nor moves it.
  const volatile Number hidden_start = first;
  const volatile std::int64_t hidden_count = steps;
  volatile Number plain = 0;
  Number ours = compiled(start, count).template item<Number>();

  std::vector<std::pair<double, double>> times(rounds);
  for (auto& [ours_ms, plain_ms] : times) {
    ours_ms = milliseconds([&] { ours = compiled(start, count).template item<Number>(); });
    plain_ms = milliseconds([&] {
      Number x = hidden_start;
      for (std::int64_t i = 0, end = hidden_count; i < end; ++i) x = step(i, x);
      plain = x;
    });
  }
  std::ranges::sort(times, {}, [](const auto& pair) { return pair.first / pair.second; });
  const auto [ours_ms, plain_ms] = times[rounds / 2];
  std::printf("  %-18s %6.2f ms, C++ %6.2f ms: %.2f times as long%s\n", name, ours_ms, plain_ms,
              ours_ms / plain_ms, ours == plain ? "" : ", and WRONG");
  return ours == plain;
}

}  // namespace

int main() {
  std::printf("A loop of a million scalar steps\n");
  const auto logistic = [](const auto& /*i*/, const auto& x) { return 3.9F * x * (1 - x); };
  const auto mixing = [](const auto& i, const auto& x) { return (x * 3 + i) & 0xFFFF; };
  const bool floats_agree = compare("logistic map, f32", 0.25F, logistic);
  return compare<std::int64_t>("checksum, i64", 1, mixing) && floats_agree ? 0 : 1;
}
