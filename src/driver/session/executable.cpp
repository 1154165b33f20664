#include "driver/session/executable.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "base/error.hpp"
#include "base/mirror.hpp"
#include "base/text.hpp"
#include "driver/expected_sizes.hpp"
#include "driver/model.hpp"
#include "driver/session/variants.hpp"
#include "driver/weights/packing_queue.hpp"

namespace plait {

struct Executable::State {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> optional_inputs;
  /// Serves all values of `inputs` but rare ones, if one function does.
  driver::Variants::VariantPtr general;
  /// Null if `general` is all there is to it.
  std::shared_ptr<driver::Variants> variants;
  bool is_from_cache = false;
  int threads = 0;
  /// Whether results may stay on a GPU.
  bool is_for_session = false;
};

namespace {

/// What `arrange` puts in the place of an optional input that is not given.
const Array& not_given() {
  static const Array marker = Array::allocate(DType::u8, {1});
  return marker;
}

NamedArrays given_inputs(const Executable::State& state, const std::vector<Array>& inputs) {
  const std::size_t required = state.inputs.size();
  NamedArrays named;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!Mirror::has_mirror(inputs[i]) && inputs[i].data() == not_given().data()) continue;
    named.emplace_back(i < required ? state.inputs[i].name : state.optional_inputs[i - required],
                       inputs[i]);
  }
  return named;
}

/// The positions of the scalar inputs whose arguments have axes.
std::vector<std::size_t> boxed_scalars(const std::vector<Port>& ports,
                                       const std::vector<Array>& inputs) {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < std::min(ports.size(), inputs.size()); ++i) {
    if (ports[i].shape.empty() && onnx::is_boxed_scalar(inputs[i])) positions.push_back(i);
  }
  return positions;
}

std::vector<Array> unboxed(std::vector<Array> inputs, const std::vector<std::size_t>& positions) {
  for (const std::size_t i : positions) {
    inputs[i] = Array::view(inputs[i].dtype(), {}, std::as_const(inputs[i]).data()).copy();
  }
  return inputs;
}

using Use = driver::Variants::Use;

/// Called while `failure` of the general function is handled. Where that function takes more for
/// granted than ONNX does, a variant may serve the call.
void fall_back(const Executable::State& state, const NamedArrays& inputs, const RunOptions& limits,
               const Use& use, const Error& failure) {
  const auto& [parameters, guards, runner] = *state.general;
  std::vector<driver::Variants::VariantPtr> failed;
  if (guards.hold_for(parameters, inputs)) {
    if (!guards.rest_on_data()) throw;
    failed.push_back(state.general);
  }
  try {
    state.variants->serve(inputs, limits, use, std::move(failed));
  } catch (const Stopped&) {
    throw;
  } catch (const Error& error) {
    // If extents of one name differ, that is the likely mistake.
    if (std::string_view(error.what()) == failure.what() ||
        onnx::Guards{}.hold_for(parameters, inputs)) {
      throw;
    }
    fail("{}; and with the shapes as given, {}", failure.what(), error.what());
  }
}

/// Calls `use` with the function that serves `inputs`, and with its arguments.
void with_runner(const Executable::State& state, const std::vector<Array>& inputs,
                 const RunOptions& limits, const Use& use) {
  const std::vector<std::size_t> boxed = boxed_scalars(state.inputs, inputs);
  if (!state.variants) {
    boxed.empty() ? use(*state.general->runner, inputs)
                  : use(*state.general->runner, unboxed(inputs, boxed));
    return;
  }
  const std::size_t required = state.inputs.size();
  if (inputs.size() != required && inputs.size() != required + state.optional_inputs.size()) {
    fail("expected {} inputs, but got {}", required, inputs.size());
  }
  if (!state.general || inputs.size() > required || !boxed.empty()) {
    state.variants->serve(given_inputs(state, inputs), limits, use);
    return;
  }
  try {
    use(*state.general->runner, inputs);
  } catch (const Stopped&) {
    throw;
  } catch (const Error& failure) {
    fall_back(state, given_inputs(state, inputs), limits, use, failure);
  }
}

/// Whether ONNX allows calls that the model's function does not serve.
bool may_need_variants(const Model::State& model) {
  const onnx::Guards& guards = model.guards;
  if (!model.graph || !model.optional_inputs.empty() || !guards.outcomes.empty() ||
      !guards.assumptions.empty() || guards.rest_on_data()) {
    return true;
  }
  std::set<std::string> names;
  const auto repeats = [&](const Extent& x) { return !x.size && !names.insert(x.text).second; };
  return std::ranges::any_of(model.inputs, [&](const Port& port) {
    return port.shape.empty() || std::ranges::any_of(port.shape, repeats);
  });
}

driver::Variants::VariantPtr sole_variant(driver::RunnerPtr runner) {
  using Variant = driver::Variants::Variant;
  return std::make_shared<const Variant>(Variant{.runner = std::move(runner)});
}

/// Leaves the packing of the weights to `queue`.
Executable::State unpacked_state_for(const Model& model, const CompileOptions& options,
                                     const std::vector<driver::Feedback>& kept,
                                     driver::PackingQueue& queue) {
  driver::options_of(options);  // Throws now what a variant would throw later.
  driver::require_expected_symbols(model.inputs(), options);
  const Model::State& given = model.state();
  Executable::State state = {given.inputs, given.outputs, given.optional_inputs};
  driver::Variants::VariantPtr first;
  if (given.source && may_need_variants(given)) {
    state.variants = std::make_shared<driver::Variants>(*given.source, given.inputs, options, kept);
    if (given.graph) first = state.variants->add_first(given.function(), given.guards, queue);
  } else {
    const ir::Function& f = given.function();
    first = sole_variant(driver::make_runner(f, options, driver::kept_in_place(f, kept),
                                             std::make_shared<driver::CallCount>(), &queue));
  }
  if (driver::has_general_function(model)) state.general = first;
  state.is_from_cache = first && first->runner->is_from_cache();
  state.threads = options.threads;
  return state;
}

Executable::State state_for(Model model, const CompileOptions& options,
                            const std::vector<driver::Feedback>& kept = {}) {
  driver::PackingQueue queue;
  Executable::State state = unpacked_state_for(model, options, kept, queue);
  model = Model(nullptr);  // It would keep each weight from being freed as it is packed.
  queue.pack_all();
  return state;
}

}  // namespace

Executable::Executable(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const std::vector<Port>& Executable::inputs() const { return state_->inputs; }
const std::vector<Port>& Executable::outputs() const { return state_->outputs; }
bool Executable::is_from_cache() const { return state_->is_from_cache; }

std::vector<Array> Executable::run(const std::vector<Array>& inputs,
                                   const RunOptions& options) const {
  std::vector<Array> results;
  with_runner(*state_, inputs, options, [&](const driver::Runner& runner, const auto& arguments) {
    results = runner.run(arguments, state_->threads, options, nullptr);
  });
  if (!state_->is_for_session) Mirror::make_plain(results);
  return results;
}

Needs Executable::needs(const std::vector<Array>& inputs) const {
  Needs needs;
  with_runner(*state_, inputs, {}, [&](const driver::Runner& runner, const auto& arguments) {
    needs = runner.needs(arguments, state_->threads);
  });
  return needs;
}

std::vector<Array> Executable::arrange(const NamedArrays& inputs) const {
  return driver::arrange(inputs, state_->inputs, state_->optional_inputs);
}

std::vector<Array> driver::arrange(const NamedArrays& inputs, const std::vector<Port>& ports,
                                   const std::vector<std::string>& optional_inputs) {
  const auto expected = [&] {
    return ports.empty()
               ? "no inputs"
               : join(ports, ", ", [](const Port& port) { return '"' + port.name + '"'; });
  };
  // A model may have thousands of inputs. They mostly come in order, and then need no search.
  constexpr std::size_t most_inputs_searched = 32;
  std::unordered_map<std::string_view, std::size_t> positions;
  const auto position_of = [&](const std::string& name, std::size_t likely) {
    if (likely < ports.size() && ports[likely].name == name) return likely;
    if (ports.size() <= most_inputs_searched) {
      return static_cast<std::size_t>(std::ranges::find(ports, name, &Port::name) - ports.begin());
    }
    for (std::size_t i = positions.size(); i < ports.size(); ++i)
      positions.emplace(ports[i].name, i);
    const auto found = positions.find(name);
    return found != positions.end() ? found->second : ports.size();
  };
  std::vector<const Array*> given(ports.size() + optional_inputs.size());
  std::size_t next = 0;
  for (const auto& [name, array] : inputs) {
    std::size_t position = position_of(name, next);
    next = position + 1;
    if (position == ports.size()) {
      position += std::ranges::find(optional_inputs, name) - optional_inputs.begin();
    }
    if (position == given.size())
      fail("unknown input \"{}\": the model expects {}", name, expected());
    if (std::exchange(given[position], &array) != nullptr)
      fail("input \"{}\" is given twice", name);
  }
  std::vector<Array> arranged;
  arranged.reserve(ports.size());
  for (const Port& port : ports) {
    const Array* array = given[arranged.size()];
    if (array == nullptr)
      fail("input \"{}\" is missing: the model expects {}", port.name, expected());
    arranged.push_back(*array);
  }
  if (inputs.size() == ports.size()) return arranged;
  for (const Array* array : ir::rest_of(given, ports.size())) {
    arranged.push_back(array != nullptr ? *array : not_given());
  }
  return arranged;
}

Profile Executable::profile(const std::vector<Array>& inputs) const {
  Profile times;
  with_runner(*state_, inputs, {}, [&](const driver::Runner& runner, const auto& arguments) {
    std::ignore = runner.run(arguments, state_->threads, {}, &times);
  });
  return times;
}

bool driver::has_general_function(const Model& model) {
  return model.state().graph && model.state().guards.outcomes.empty();
}

Executable driver::compile_for_session(Model model, const CompileOptions& options,
                                       const std::vector<Feedback>& kept) {
  Executable::State state = state_for(std::move(model), options, kept);
  state.is_for_session = true;
  return Executable(std::make_shared<const Executable::State>(std::move(state)));
}

Executable compile(Model model, const CompileOptions& options) {
  return Executable(
      std::make_shared<const Executable::State>(state_for(std::move(model), options)));
}

}  // namespace plait
