#include "graph/symbol_inputs.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "rewrite/uses.hpp"

namespace plait::graph {

Model model_with_symbol_inputs(const ir::Function& f, driver::PortNames inputs,
                               const driver::PortNames& outputs) {
  std::set<sym::Symbol> unbound = free_symbols(f);
  for (const ir::Value& parameter : f.parameters()) {
    for (const sym::Symbol& symbol : symbols_of(*parameter.node)) unbound.erase(symbol);
  }
  std::vector<sym::Symbol> sorted(unbound.begin(), unbound.end());
  std::ranges::sort(sorted, {}, &sym::Symbol::name);

  std::vector<ir::Value> parameters = f.parameters();
  std::vector<ir::NodePtr> binders;
  binders.reserve(sorted.size());
  for (const sym::Symbol& symbol : sorted) {
    const ir::OriginScope scope(Origin{symbol.name()});
    inputs.push_back({symbol.name()});
    parameters.push_back(ir::parameter(symbol.name(), {DType::i64, {}}));
    binders.push_back(ir::make_node(ir::ToExtent{symbol}, {parameters.back()}));
  }
  const ir::Effects effects = {ir::joined(binders, f.effects().binders), f.effects().checks};
  return make_model({parameters, f.results(), effects}, inputs, outputs);
}

ir::Function without_symbol_inputs(const ir::Function& f) {
  const rewrite::Uses uses(f);
  std::vector<ir::Value> parameters = f.parameters();
  ir::Effects effects = f.effects();
  const auto binds_the_last = [&](const ir::NodePtr& binder) {
    const auto* op = binder->as<ir::ToExtent>();
    const ir::Value& last = parameters.back();
    return op != nullptr && binder->operands().front() == last &&
           op->symbol.name() == last.node->origin().label && uses.count(last) == 1 &&
           uses.count({binder, 0}) == 0;
  };
  while (!parameters.empty() && std::erase_if(effects.binders, binds_the_last) > 0) {
    parameters.pop_back();
  }
  return {std::move(parameters), f.results(), std::move(effects)};
}

}  // namespace plait::graph
