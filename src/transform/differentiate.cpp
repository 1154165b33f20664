#include "transform/differentiate.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "transform/linear.hpp"
#include "transform/structural_zero.hpp"

namespace plait::transform {
namespace {

using namespace ir;

/// The seeds that matter, once they are known to fit `primals`.
Tangents checked_seeds(const char* noun, const std::vector<Value>& seeds,
                       const std::vector<Value>& primals) {
  const std::string prefix = message_prefix(OriginScope::current());
  if (seeds.size() != primals.size()) {
    fail("{}{} values need as many {}s, not {}", prefix, primals.size(), noun, seeds.size());
  }
  Tangents kept(seeds.size());
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    const Type& type = primals[i].type();
    if (!is_float(type.dtype)) continue;
    if (seeds[i].dtype() != type.dtype ||
        !std::ranges::equal(seeds[i].shape(), type.shape, std::not_fn(sym::prove_different))) {
      fail("{}the {} of {} cannot be {}", prefix, noun, to_string(type),
           to_string(seeds[i].type()));
    }
    if (is_structural_zero(seeds[i])) continue;
    kept[i] = seeds[i];
    if (seeds[i].shape() == type.shape) continue;
    // This changes no element, but checks at run time that the extents are equal.
    kept[i] = make(Select{}, {full(type.shape, traits(DType::boolean).one), seeds[i], seeds[i]});
  }
  return kept;
}

bool comes_from_data(const Expr& extent, const Function& function) {
  return std::ranges::any_of(function.effects().binders, [&](const NodePtr& binder) {
    return std::ranges::any_of(symbols_bound_by(*binder),
                               [&](const Symbol& symbol) { return mentions(extent, symbol); });
  });
}

/// More parameters for `function`. An extent that it computes is not known on entry, so a parameter
/// has a symbol of its own there.
std::vector<Value> parameters_like(const std::vector<Value>& values, const std::string& name,
                                   const Function& function) {
  std::vector<Value> parameters;
  for (Type& type : types_of(values)) {
    for (Expr& extent : type.shape) {
      if (comes_from_data(extent, function)) extent = Symbol::extent(name + " extent");
    }
    parameters.push_back(parameter(name + std::to_string(parameters.size()), type));
  }
  return parameters;
}

Function extended(const Function& function, const std::vector<Value>& parameters,
                  const std::vector<Value>& results) {
  return {joined(function.parameters(), parameters), joined(function.results(), results),
          function.effects()};
}

}  // namespace

Function jvp(const Function& function, const std::vector<int>& inputs) {
  const std::vector<Value> primals = pick(function.parameters(), inputs);
  const std::vector<Value> tangents = parameters_like(primals, "tangent", function);
  return extended(function, tangents, push_forward(primals, function.results(), tangents));
}

Function vjp(const Function& function, const std::vector<int>& inputs,
             const std::vector<int>& outputs) {
  const std::vector<Value> results = pick(function.results(), outputs);
  const std::vector<Value> cotangents = parameters_like(results, "cotangent", function);
  return extended(function, cotangents,
                  pull_back(pick(function.parameters(), inputs), results, cotangents));
}

Function value_and_grad(const Function& function, const std::vector<int>& inputs) {
  const std::vector<Value>& results = function.results();
  if (results.empty() || !is_float(results[0].dtype()) || results[0].type().elements() != 1) {
    fail("{}a gradient needs a float of one element, not {}",
         message_prefix(OriginScope::current()),
         results.empty() ? "nothing" : to_string(results[0].type()));
  }
  const Value one = full(results[0].shape(), traits(results[0].dtype()).one);
  return extended(function, {},
                  pull_back(pick(function.parameters(), inputs), {results[0]}, {one}));
}

std::vector<Value> push_forward(const std::vector<Value>& inputs, const std::vector<Value>& outputs,
                                const std::vector<Value>& tangents) {
  const Tangents seeds = checked_seeds("tangent", tangents, inputs);
  return with_zeros(tangents_of(outputs, inputs, seeds, Purpose::evaluate), outputs);
}

std::vector<Value> pull_back(const std::vector<Value>& inputs, const std::vector<Value>& outputs,
                             const std::vector<Value>& cotangents) {
  const Tangents seeds = checked_seeds("cotangent", cotangents, outputs);
  const Tangents directions = stand_ins({inputs.begin(), inputs.end()});
  const Tangents tangents = tangents_of(outputs, inputs, directions, Purpose::transpose);
  return with_zeros(transpose(with_zeros(tangents, outputs), present(directions), seeds), inputs);
}

}  // namespace plait::transform
