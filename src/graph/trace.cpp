#include <plait/symbols.hpp>
#include <plait/trace.hpp>

#include <algorithm>
#include <set>

#include "graph/symbol_inputs.hpp"
#include "ir/build.hpp"
#include "ops/random.hpp"
#include "rewrite/instantiate.hpp"
#include "rewrite/rebuild.hpp"
#include "tensor/lazy/freeze.hpp"
#include "tensor/make.hpp"

namespace plait::detail {
namespace {

driver::PortName port_for(std::string name, const Tensor& x) {
  driver::PortName port = {std::move(name)};
  for (const Axis axis : x.axes()) port.axes.emplace_back(axis.name());
  return port;
}

driver::PortNames input_ports(const std::vector<NamedTensors>& arguments,
                              const std::vector<std::string>& names) {
  if (!names.empty() && names.size() != arguments.size()) {
    fail("trace: there are {} names for {} arguments", names.size(), arguments.size());
  }
  driver::PortNames ports;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string name = names.empty() ? fmt::format("input{}", i) : names[i];
    for (const auto& [path, x] : arguments[i]) {
      ports.push_back(port_for(path.empty() ? name : fmt::format("{}.{}", name, path), x));
    }
  }
  return ports;
}

driver::PortNames output_ports(const NamedTensors& results) {
  driver::PortNames ports;
  ports.reserve(results.size());
  for (const auto& [path, y] : results) {
    const bool has_name = !path.empty() && (path.front() < '0' || path.front() > '9');
    ports.push_back(port_for(has_name ? path : "output" + path, y));
  }
  return ports;
}

void require_distinct_names(const std::vector<Port>& ports, std::string_view role) {
  std::set<std::string_view> seen;
  for (const Port& port : ports) {
    if (!seen.insert(port.name).second) fail("trace: two {} are named \"{}\"", role, port.name);
  }
}

void require_dynamic_axes(const tensor::Names& dynamic, const std::vector<Tensor>& examples) {
  for (const Axis axis : dynamic) {
    if (std::ranges::any_of(examples, [&](const Tensor& x) { return x.has(axis); })) continue;
    const bool has_names =
        std::ranges::any_of(examples, [](const Tensor& x) { return !x.axes().empty(); });
    fail("trace: no argument has the dynamic axis \"{}\"{}", axis.name(),
         has_names ? ""
                   : "; only named axes can be dynamic, so pass named() examples, and call "
                     "positional() inside the function");
  }
}

/// Makes a `symbol(name)` in `f` the extent of the dynamic axis of that name, if there is one.
sym::Substitution namesakes_of_axes(const ir::Function& f) {
  const std::set<sym::Symbol> used = free_symbols(f);
  sym::Substitution namesakes;
  for (const sym::Symbol& extent : f.parameter_symbols()) {
    for (const sym::Symbol& other : used) {
      if (other == extent || other.name() != extent.name()) continue;
      if (tensor::expr_of(symbol(other.name())) == other) namesakes.emplace(other, extent);
    }
  }
  return namesakes;
}

/// `f`, whose constant arrays of floats have labels, which makes them weights.
ir::Function with_named_weights(const ir::Function& f) {
  int count = 0;
  return rewrite::rebuild(f, [&](const ir::NodePtr& node, const ir::Node& /*original*/) {
    const auto* op = node->as<ir::Constant>();
    if (op == nullptr || op->value.shape().empty() || !is_float(op->value.dtype()) ||
        !node->origin().label.empty()) {
      return results_of(node);
    }
    const ir::OriginScope scope({fmt::format("weight{}", count++), node->origin().location});
    return results_of(ir::make_node(*op, {}));
  });
}

/// `f`, whose parameters have the ports' names as their labels. One beyond those is for the call's
/// keys, which a model gets without an input.
ir::Function with_labels(const ir::Function& f, const driver::PortNames& ports) {
  std::vector<ir::Value> parameters;
  parameters.reserve(ports.size());
  for (std::size_t i = 0; i < ports.size(); ++i) {
    parameters.push_back(ir::parameter(ports[i].name, f.parameters()[i].type()));
  }
  std::vector<ir::Value> arguments = parameters;
  if (f.parameters().size() > ports.size()) arguments.push_back(ops::call_keys());
  ir::Effects effects;
  const std::vector<ir::Value> results =
      rewrite::splice(f, arguments, namesakes_of_axes(f), effects);
  return {parameters, results, std::move(effects)};
}

}  // namespace

Model trace(const std::function<NamedTensors(std::vector<Tensor>)>& f, const TraceOptions& options,
            const std::vector<NamedTensors>& arguments) {
  const driver::PortNames inputs = input_ports(arguments, options.names);
  const std::vector<Tensor> examples = flatten(arguments);
  require_dynamic_axes(options.dynamic, examples);

  using tensor::Tracer;
  Tracer tracer("trace", {}, Tracer::Keeps::dependent, Tracer::Runs::at_each_call);
  tracer.adopt_every_symbol();
  const NamedTensors results = f(tensor::dynamic_parameters(tracer, examples, options.dynamic));
  const tensor::Closure closure = tensor::close_and_freeze(tracer, flatten(results));
  if (!closure.captured.empty()) {
    fail("trace: the function captures a tensor of the {} around it; make that an argument",
         closure.captured.front()->trace->kind);
  }
  Model model = graph::model_with_symbol_inputs(
      with_named_weights(with_labels(closure.function, inputs)), inputs, output_ports(results));
  require_distinct_names(model.inputs(), "inputs");
  require_distinct_names(model.outputs(), "outputs");
  return model;
}

}  // namespace plait::detail
