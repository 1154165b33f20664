// Applies a model through each interface that only C++ has. The sweep loads this as a library, so
// that these calls take turns with the other runtimes in one process.

#include <plait/plait.hpp>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace {

using namespace plait;

using Tensors = std::vector<Tensor>;

/// One way to apply a model to its inputs. `run` leaves the results, and `results` reads them.
struct Application {
  std::function<void()> run;
  std::function<std::vector<Array>()> results;
};

Application by_session(const Model& model, const std::vector<Array>& inputs, int threads) {
  const auto run = [executable = compile(model, {.threads = threads}), inputs] {
    return executable.run(inputs);
  };
  return {run, run};
}

/// Reading a tensor copies it, so a timed call only evaluates.
Application by_tensors(const std::function<Tensors()>& compute) {
  const auto results = [compute] {
    std::vector<Array> arrays;
    for (const Tensor& result : compute()) arrays.push_back(result.to_array());
    return arrays;
  };
  return {[compute] { evaluate(compute()); }, results};
}

/// The gradients of all the inputs and weights of a floating-point type, under `jit`. They cost
/// whatever part of the forward pass they need.
Application by_gradient(const Model& model, const Tensors& inputs) {
  using Variables = std::pair<Tensors, std::map<std::string, Tensor>>;
  const auto forward = [model](const Variables& x) { return call(model, x.first, x.second); };
  const auto backward = jit([forward](const Variables& x, const Tensors& cotangents) {
    Tensors gradients = flatten(vjp(forward, x).second(cotangents));
    std::erase_if(gradients, is_structural_zero);
    return gradients;
  });
  const Variables variables = {inputs, weights(model)};
  const Tensors cotangents = forward(variables);
  evaluate(cotangents);
  return by_tensors([=] { return backward(variables, cotangents); });
}

Application application(std::string_view interface, const Model& model, const NamedArrays& feed,
                        int threads) {
  std::vector<Array> arrays;
  for (const auto& [name, array] : feed) arrays.push_back(array);
  if (interface == "c++") return by_session(model, arrays, threads);

  if (tensor_options().threads != threads) set_tensor_options({.threads = threads});
  Tensors inputs;
  for (const Array& array : arrays) inputs.push_back(Tensor::from(array));
  const auto forward = [model](const Tensors& x) { return call(model, x); };
  if (interface == "lazy") return by_tensors([=] { return forward(inputs); });
  if (interface == "jit")
    return by_tensors([=, compiled = jit(forward)] { return compiled(inputs); });
  return by_gradient(model, inputs);
}

/// They last as long as the process.
std::vector<std::unique_ptr<Application>>& applications() {
  static std::vector<std::unique_ptr<Application>> all;
  return all;
}

}  // namespace

/// `feed` is an .npz file of the inputs, in order. The results of a first call go to `results`,
/// another. After a failure it gives null, and `error` has the message.
extern "C" [[gnu::visibility("default")]] const void* open_interface(
    const char* interface, const char* model, const char* feed, int threads, const char* results,
    char* error, std::size_t error_bytes) {
  try {
    const Application opened = application(interface, load(model), load_npz(feed), threads);
    NamedArrays named;
    for (Array& array : opened.results()) {
      named.emplace_back(std::to_string(named.size()), std::move(array));
    }
    save_npz(results, named);
    return applications().emplace_back(std::make_unique<Application>(opened)).get();
  } catch (const std::exception& failure) {
    std::snprintf(error, error_bytes, "%s", failure.what());
    return nullptr;
  }
}

extern "C" [[gnu::visibility("default")]] void run_interface(const void* opened) {
  static_cast<const Application*>(opened)->run();
}
