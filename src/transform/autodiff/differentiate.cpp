#include "transform/autodiff/differentiate.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "transform/attention/raise_attention.hpp"
#include "transform/autodiff/linear.hpp"
#include "transform/autodiff/split.hpp"
#include "transform/autodiff/structural_zero.hpp"
#include "transform/compute_only_sliced.hpp"
#include "transform/head/fuse_head_losses.hpp"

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

Function extended(const Function& function, const std::vector<Value>& parameters) {
  return {joined(function.parameters(), parameters), function.results(), function.effects()};
}

/// A rewrite could bypass any of `inputs` that is not a parameter.
Function simplified_for_reverse(const Function& function, const Values& inputs) {
  const auto is_parameter = [](const Value& x) { return x.as<Parameter>() != nullptr; };
  rewrite::Control control;
  if (!std::ranges::all_of(inputs, is_parameter)) return function;
  return compute_only_sliced(raise_attention(function, control), control);
}

}  // namespace

Function jvp(const Function& function, const std::vector<int>& inputs) {
  const std::vector<Value> primals = pick(function.parameters(), inputs);
  const std::vector<Value> tangents = parameters_like(primals, "tangent", function);
  return extended(push_forward(function, primals, tangents), tangents);
}

Function vjp(const Function& function, const std::vector<int>& inputs,
             const std::vector<int>& outputs) {
  const std::vector<Value> results = pick(function.results(), outputs);
  const std::vector<Value> cotangents = parameters_like(results, "cotangent", function);
  return extended(pull_back(function, pick(function.parameters(), inputs), outputs, cotangents),
                  cotangents);
}

Function value_and_grad(const Function& function, const std::vector<int>& inputs) {
  const std::vector<Value>& results = function.results();
  if (results.empty() || !is_float(results[0].dtype()) || results[0].type().elements() != 1) {
    fail("{}a gradient needs a float of one element, not {}",
         message_prefix(OriginScope::current()),
         results.empty() ? "nothing" : to_string(results[0].type()));
  }
  const Value one = full(results[0].shape(), traits(results[0].dtype()).one);
  const Values variables = pick(function.parameters(), inputs);
  return pull_back(fuse_head_losses(function, variables), variables, {0}, {one});
}

Function push_forward(const Function& function, const Values& inputs, const Values& tangents) {
  const Dual dual = tangents_of(function, inputs, checked_seeds("tangent", tangents, inputs),
                                Mask(function.results().size(), true), Purpose::evaluate);
  return {function.parameters(), joined(dual.results, with_zeros(dual.tangents, dual.results)),
          dual.effects};
}

Function pull_back(const Function& function, const Values& inputs, const std::vector<int>& outputs,
                   const Values& cotangents) {
  const Function raised = simplified_for_reverse(function, inputs);
  const std::size_t count = raised.results().size();
  const Tangents seeds = checked_seeds("cotangent", cotangents, pick(raised.results(), outputs));
  Mask wanted(count, false);
  for (const int output : marked(outputs, presence(seeds))) wanted[output] = true;

  const Tangents directions = stand_ins({inputs.begin(), inputs.end()});
  const Dual dual = tangents_of(raised, inputs, directions, wanted, Purpose::transpose);
  const Values tangents = pick(with_zeros(dual.tangents, dual.results), outputs);
  const Function both = split({raised.parameters(), joined(dual.results, tangents), dual.effects},
                              present(directions));
  Tangents found = transpose(rest_of(both.results(), count), present(directions), seeds);
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (!found[i]) found[i] = missing_gradient(zeros(inputs[i].type()));
  }
  return settle_head_losses({raised.parameters(),
                             joined(first_of(both.results(), count), present(found)),
                             both.effects()});
}

}  // namespace plait::transform
