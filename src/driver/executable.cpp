#include "driver/executable.hpp"

#include <algorithm>
#include <tuple>

#include "base/error.hpp"
#include "base/mirror.hpp"
#include "base/text.hpp"
#include "driver/model.hpp"
#include "driver/variants.hpp"

namespace plait {

struct Executable::State {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> optional_inputs;
  /// Serves all values of `inputs`, if one function does.
  driver::RunnerPtr general;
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

/// Calls `use` with the function that serves `inputs`, and with its arguments.
template <class Use>
auto with_runner(const Executable::State& state, const std::vector<Array>& inputs, Use use) {
  const std::size_t required = state.inputs.size();
  const bool has_optional =
      inputs.size() > required && inputs.size() == required + state.optional_inputs.size();
  if (state.general && !has_optional) return use(*state.general, inputs);
  if (inputs.size() != required && !has_optional) {
    fail("expected {} inputs, but got {}", required, inputs.size());
  }
  NamedArrays named;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!Mirror::has_mirror(inputs[i]) && inputs[i].data() == not_given().data()) continue;
    named.emplace_back(i < required ? state.inputs[i].name : state.optional_inputs[i - required],
                       inputs[i]);
  }
  return use(*state.variants->runner_for(named), onnx::arrays_of(named));
}

Executable::State state_for(const Model& model, const CompileOptions& options) {
  driver::options_of(options);  // Throws now what a variant would throw later.
  const Model::State& given = model.state();
  Executable::State state = {given.inputs, given.outputs, given.optional_inputs};
  const bool is_general = driver::has_general_function(model);
  if (is_general) state.general = driver::make_runner(given.function(), options);
  driver::RunnerPtr first = state.general;
  if (given.source && (!is_general || !given.optional_inputs.empty())) {
    state.variants = std::make_shared<driver::Variants>(*given.source, options);
    if (given.graph && !is_general) first = state.variants->add(given.function(), given.premises);
  }
  state.is_from_cache = first && first->is_from_cache();
  state.threads = options.threads;
  return state;
}

}  // namespace

Executable::Executable(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const std::vector<Port>& Executable::inputs() const { return state_->inputs; }
const std::vector<Port>& Executable::outputs() const { return state_->outputs; }
bool Executable::is_from_cache() const { return state_->is_from_cache; }

std::vector<Array> Executable::run(const std::vector<Array>& inputs,
                                   const RunOptions& options) const {
  std::vector<Array> results =
      with_runner(*state_, inputs, [&](const driver::Runner& runner, const auto& arguments) {
        return runner.run(arguments, state_->threads, options, nullptr);
      });
  if (!state_->is_for_session) Mirror::make_plain(results);
  return results;
}

Needs Executable::needs(const std::vector<Array>& inputs) const {
  return with_runner(*state_, inputs, [&](const driver::Runner& runner, const auto& arguments) {
    return runner.needs(arguments, state_->threads);
  });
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
  for (const auto& [name, array] : inputs) {
    if (std::ranges::count(ports, name, &Port::name) == 0 &&
        std::ranges::count(optional_inputs, name) == 0) {
      fail("unknown input \"{}\": the model expects {}", name, expected());
    }
    if (std::ranges::count(inputs, name, &NamedArrays::value_type::first) > 1) {
      fail("input \"{}\" is given twice", name);
    }
  }
  std::vector<Array> arranged;
  arranged.reserve(ports.size());
  for (const Port& port : ports) {
    const auto found = std::ranges::find(inputs, port.name, &NamedArrays::value_type::first);
    if (found == inputs.end()) {
      fail("input \"{}\" is missing: the model expects {}", port.name, expected());
    }
    arranged.push_back(found->second);
  }
  if (inputs.size() == ports.size()) return arranged;
  for (const std::string& name : optional_inputs) {
    const auto found = std::ranges::find(inputs, name, &NamedArrays::value_type::first);
    arranged.push_back(found == inputs.end() ? not_given() : found->second);
  }
  return arranged;
}

Profile Executable::profile(const std::vector<Array>& inputs) const {
  Profile times;
  std::ignore =
      with_runner(*state_, inputs, [&](const driver::Runner& runner, const auto& arguments) {
        return runner.run(arguments, state_->threads, {}, &times);
      });
  return times;
}

bool driver::has_general_function(const Model& model) {
  return model.state().graph && model.state().premises.outcomes.empty();
}

Executable driver::compile_in_place(const ir::Function& f, const CompileOptions& options,
                                    std::vector<schedule::InPlace> in_place) {
  Executable::State state = {.general = make_runner(f, options, std::move(in_place)),
                             .threads = options.threads,
                             .is_for_session = true};
  return Executable(std::make_shared<const Executable::State>(std::move(state)));
}

Executable driver::compile_for_session(const Model& model, const CompileOptions& options) {
  Executable::State state = state_for(model, options);
  state.is_for_session = true;
  return Executable(std::make_shared<const Executable::State>(std::move(state)));
}

Executable compile(const Model& model, const CompileOptions& options) {
  return Executable(std::make_shared<const Executable::State>(state_for(model, options)));
}

}  // namespace plait
