#include "schedule/plan/dependencies.hpp"

namespace plait::schedule {

Dependencies::Dependencies(const ir::Function& function, const Fusion& fusion,
                           const Assembly& assembly) {
  for (const ir::NodePtr& binder : function.effects().binders) {
    const bool is_from_data = binder->as<ir::ToExtent>() != nullptr;
    for (const Symbol& symbol : symbols_bound_by(*binder)) {
      sources_.emplace(symbol, is_from_data ? binder->operands().front() : Value{binder, 0});
    }
  }
  if (sources_.empty()) return;

  for (const ir::NodePtr& node : function.nodes()) {
    std::set<Symbol> symbols = symbols_of(*node);
    if (const auto* op = node->as<ir::ToExtent>()) symbols.insert(op->symbol);
    // A part is written with the strides of the whole.
    const Value first = {node, 0};
    symbols.merge(symbols_in(assembly.locate({first, Index(first.rank())}).value.shape()));
    // A stored operand's kernel has waited for its own symbols.
    for (const Value& operand : node->operands()) {
      if (fusion.stored.contains(operand)) continue;
      const std::set<Symbol>& inherited = needed_.at(operand.node.get());
      symbols.insert(inherited.begin(), inherited.end());
    }
    std::erase_if(symbols, [&](const Symbol& symbol) { return !sources_.contains(symbol); });
    needed_.emplace(node.get(), std::move(symbols));
  }
}

std::vector<Value> Dependencies::of(const Kernel& kernel) const {
  std::vector<Value> values;
  values.reserve(kernel.reads.size());
  for (const Read& read : kernel.reads) values.push_back(read.value);
  if (sources_.empty()) return values;
  for (const Element& output : kernel.outputs) {
    for (const Symbol& symbol : needed_.at(output.value.node.get())) {
      values.push_back(sources_.at(symbol));
    }
  }
  return values;
}

}  // namespace plait::schedule
