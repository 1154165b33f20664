// One call of a small model from C++, in Plait and in ONNX Runtime, in turns. small_call.py makes
// the model and finds the library.

#include <dlfcn.h>
#include <plait/executable.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <vector>

#include "stopwatch.hpp"

namespace {

constexpr int calls = 2000;
constexpr int rounds = 101;

/// A model from "x" to "y", both f32, in ONNX Runtime. Its C API is a table of functions that only
/// ever grows at the end, so a few positions stand in for the header, which its wheel lacks.
class Peer {
 public:
  Peer(const char* library, const char* model, int threads, plait::Array& x) {
    void* const handle = dlopen(library, RTLD_NOW);
    if (handle == nullptr) throw std::runtime_error(dlerror());
    using GetApi = void* const* (*)(std::uint32_t version);
    table_ = (*reinterpret_cast<const GetApi* (*)()>(dlsym(handle, "OrtGetApiBase"))())(1);

    const int errors_only = 3;
    const int float_type = 1;
    void* environment = nullptr;
    void* options = nullptr;
    void* memory = nullptr;
    check(create_env, errors_only, "", &environment);
    check(create_session_options, &options);
    check(set_intra_op_num_threads, options, threads);
    check(create_session, environment, model, options, &session_);
    check(create_cpu_memory_info, 0, 0, &memory);
    check(create_tensor_with_data, memory, x.data(), x.bytes(), x.shape().data(), x.shape().size(),
          float_type, &input_);
  }
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer() { call<void>(release_session, session_); }

  /// Gives the output's first element.
  [[nodiscard]] float run() const {
    const std::array names = {"x", "y"};
    const std::size_t one = 1;
    void* output = nullptr;
    float* elements = nullptr;
    check(run_session, session_, static_cast<void*>(nullptr), names.data(), &input_, one, &names[1],
          one, &output);
    check(get_tensor_data, output, &elements);
    const float first = *elements;
    call<void>(release_value, output);
    return first;
  }

 private:
  enum Function : std::uint8_t {
    get_error_message = 2,
    create_env = 3,
    create_session = 7,
    run_session = 9,
    create_session_options = 10,
    set_intra_op_num_threads = 24,
    create_tensor_with_data = 49,
    get_tensor_data = 51,
    create_cpu_memory_info = 69,
    release_session = 95,
    release_value = 96,
  };

  template <class Result, class... Arguments>
  Result call(Function function, Arguments... arguments) const {
    return reinterpret_cast<Result (*)(Arguments...)>(table_[function])(arguments...);
  }

  void check(Function function, auto... arguments) const {
    if (void* const status = call<void*>(function, arguments...)) {
      throw std::runtime_error(call<const char*>(get_error_message, status));
    }
  }

  void* const* table_ = nullptr;
  void* session_ = nullptr;
  void* input_ = nullptr;
};

double microseconds_per_call(const auto& run) {
  return 1e3 / calls * milliseconds([&] {
           for (int i = 0; i < calls; ++i) run();
         });
}

bool compare(const char* path, const char* library, int threads) {
  const plait::Executable ours = compile(plait::load(path), {.threads = threads});
  const std::int64_t width = ours.inputs()[0].shape[1].size.value_or(1);
  std::vector inputs = {plait::Array::from(std::vector<float>(width, 0.5F), {1, width})};
  const Peer peer(library, path, threads, inputs[0]);

  float our_result = 0;
  float their_result = 0;
  std::vector<double> our_times(rounds);
  std::vector<double> their_times(rounds);
  for (int round = 0; round < rounds; ++round) {
    our_times[round] = microseconds_per_call(
        [&] { our_result = *static_cast<const float*>(ours.run(inputs)[0].data()); });
    their_times[round] = microseconds_per_call([&] { their_result = peer.run(); });
  }
  std::ranges::sort(our_times);
  std::ranges::sort(their_times);
  const double our_time = our_times[rounds / 2];
  const double their_time = their_times[rounds / 2];
  const bool agree = std::abs(our_result - their_result) < 1e-5F;
  std::printf("  C++,    %-15s %5.2f us, ONNX Runtime %5.2f us: %.2fx%s\n",
              threads == 0 ? "default threads" : "1 thread", our_time, their_time,
              their_time / our_time, agree ? "" : ", and WRONG");
  return agree;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count != 3) throw std::runtime_error("usage: small_call MODEL.onnx libonnxruntime.so");
    return compare(arguments[1], arguments[2], 1) && compare(arguments[1], arguments[2], 0) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
