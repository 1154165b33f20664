// What the front end costs apart from kernels: long chains of lazy ops, and calls under jit.

#include <plait/plait.hpp>

#include <cstdio>
#include <vector>

#include "stopwatch.hpp"

namespace {

using plait::Tensor;

void time_chain(int length) {
  const Tensor x = Tensor::from<float>({1}, {});
  std::vector<Tensor> ends = {x};
  const double build = milliseconds([&] {
    for (int i = 0; i < length; ++i) ends[0] = i % 2 == 0 ? ends[0] * x : tanh(ends[0]);
  });
  const double differentiate = milliseconds([&] { ends.push_back(gradients(ends[0], {x})[0]); });
  const double free = milliseconds([&] { ends.clear(); });
  std::printf("chain of %6d ops: build %7.1f ms, differentiate %7.1f ms, free %6.1f ms\n", length,
              build, differentiate, free);
}

void time_jit(int tensors) {
  constexpr int calls = 1000;
  const auto step = plait::jit([](const std::vector<Tensor>& state) {
    return plait::map_tensors([](const Tensor& x) { return x + 1; }, state);
  });
  std::vector<Tensor> state(tensors);
  for (Tensor& x : state) x = Tensor::from<float>({1, 2}, {plait::Axis("feature")(2)});
  state = step(std::move(state));
  const double time = milliseconds([&] {
    for (int i = 0; i < calls; ++i) state = step(std::move(state));
  });
  std::printf("jit with %d state tensors: %.3f ms a call\n", tensors, time / calls);
}

}  // namespace

int main() {
  time_chain(10'000);
  time_chain(100'000);
  time_jit(200);
}
