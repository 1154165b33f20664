#include <plait/executable.hpp>

#include <algorithm>
#include <variant>

#include "base/error.hpp"
#include "base/text.hpp"
#include "driver/compile.hpp"
#include "driver/model.hpp"
#include "ir/custom.hpp"
#include "reference/interpreter.hpp"

namespace plait {
namespace {

void refuse_opaque_nodes(const ir::Function& function) {
  for (const ir::NodePtr& node : function.nodes()) {
    if (node->as<ir::Custom>() != nullptr) require_native(*node);
    for (const auto& [name, region] : regions_of(node->op())) refuse_opaque_nodes(*region);
  }
}

}  // namespace

struct Executable::State {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Native code, or the graph for the interpreter.
  std::variant<driver::CompiledFunction, ir::Function> body;
  int threads = 0;
};

Executable::Executable(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const std::vector<Port>& Executable::inputs() const { return state_->inputs; }
const std::vector<Port>& Executable::outputs() const { return state_->outputs; }

std::vector<Array> Executable::run(const std::vector<Array>& inputs) const {
  if (const auto* graph = std::get_if<ir::Function>(&state_->body)) {
    return reference::interpret(*graph, inputs);
  }
  return std::get<driver::CompiledFunction>(state_->body).run(inputs, state_->threads);
}

std::vector<Array> Executable::arrange(const NamedArrays& inputs) const {
  const std::vector<Port>& ports = state_->inputs;
  const auto expected = [&] {
    return ports.empty()
               ? "no inputs"
               : join(ports, ", ", [](const Port& port) { return '"' + port.name + '"'; });
  };
  for (const auto& [name, array] : inputs) {
    if (std::ranges::count(ports, name, &Port::name) == 0) {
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
  return arranged;
}

Profile Executable::profile(const std::vector<Array>& inputs) const {
  const auto* compiled = std::get_if<driver::CompiledFunction>(&state_->body);
  if (compiled == nullptr) fail("the reference interpreter has no kernels to profile");
  return compiled->profile(inputs, state_->threads);
}

Executable compile(const Model& model, const CompileOptions& options) {
  const driver::Options settings = driver::options_of(options);
  const ir::Function& function = model.state().function();
  refuse_opaque_nodes(function);
  Executable::State state = {model.inputs(), model.outputs(), function, options.threads};
  if (options.device == Device::cpu) state.body = driver::CompiledFunction(function, settings);
  return Executable(std::make_shared<const Executable::State>(std::move(state)));
}

}  // namespace plait
