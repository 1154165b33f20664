#include <plait/place.hpp>

#include <algorithm>
#include <regex>

#include "driver/model.hpp"
#include "driver/weights/weights.hpp"
#include "tensor/transforms/trace.hpp"
#include "transform/places/places.hpp"

namespace plait {

detail::Tensors detail::call_at(FlatCall& call, const Place& place, Where where) {
  call.require_assigned("on", where);
  const Tensors arguments = call.arguments.tensors();
  tensor::Closure f = [&] {
    tensor::Tracer tracer("on", where, tensor::Tracer::Keeps::all);
    const Tensors parameters = tracer.parameters_like(arguments);
    tensor::inherit_vanishing(parameters, arguments);
    return tracer.close(call.invoke(parameters));
  }();
  return record_call(transform::put_within(f.function, place, [](const ir::Node&) { return true; }),
                     ir::joined(tensor::cells_of(arguments), f.captured), std::move(f.names), where,
                     std::move(f.hidden));
}

Model placed(const Model& model, const std::string& labels, Place place) {
  std::regex pattern;
  try {
    pattern = labels;
  } catch (const std::regex_error& error) {
    fail("placed: \"{}\" is not a regular expression: {}", labels, error.what());
  }
  const auto matches = [&](const ir::Node& node) {
    return node.as<ir::Parameter>() == nullptr && node.as<ir::Constant>() == nullptr &&
           std::regex_search(node.origin().label, pattern);
  };
  if (std::ranges::none_of(model.state().function().nodes(),
                           [&](const ir::NodePtr& node) { return matches(*node); })) {
    fail("placed: no op's label matches \"{}\"", labels);
  }
  return driver::changed(model, [&](const ir::Function& f) {
    return driver::make_model(transform::put_within(f, place, matches),
                              driver::names_of(model.inputs()), driver::names_of(model.outputs()));
  });
}

}  // namespace plait
