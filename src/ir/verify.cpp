#include <algorithm>

#include "base/error.hpp"
#include "ir/function.hpp"

namespace plait::ir {
namespace {

// A node's types follow from its operands by construction, so only scopes are left to verify.

void verify_parameters(const Function& function) {
  const std::vector<Value>& parameters = function.parameters();
  // Each node is listed once, so parameters that are distinct leaves lead the order.
  for (std::size_t i = 0; i < std::max(parameters.size(), function.nodes().size()); ++i) {
    if (i < parameters.size()) {
      if (parameters[i].as<Parameter>() == nullptr) fail("parameter {} is a computed value", i);
      if (i >= function.nodes().size() || function.nodes()[i] != parameters[i].node) {
        fail("parameter {} is listed twice", i);
      }
    } else if (const Node& node = *function.nodes()[i]; node.as<Parameter>() != nullptr) {
      fail("{}a parameter is used outside its function or region", message_prefix(node.origin()));
    }
  }
}

void require_bound(const std::set<Symbol>& used, const std::set<Symbol>& bound,
                   const std::string& prefix) {
  for (const Symbol& symbol : used) {
    if (!bound.contains(symbol)) fail("{}nothing binds the symbol \"{}\"", prefix, symbol.name());
  }
}

void verify_region(const Function& function, std::set<Symbol> bound) {
  verify_parameters(function);

  for (const NodePtr& node : function.nodes()) {
    const std::string prefix = message_prefix(node->origin());
    for (const Symbol& symbol : symbols_bound_by(*node)) {
      if (std::ranges::count(function.effects().binders, node) == 0) {
        fail("{}it binds \"{}\" but is not among the function's binders", prefix, symbol.name());
      }
      if (!bound.insert(symbol).second) fail("{}\"{}\" is bound twice", prefix, symbol.name());
    }
    require_bound(symbols_of(*node), bound, prefix);
    for (const auto& [name, region] : regions_of(node->op())) verify_region(*region, bound);
  }
  for (const Check& check : function.effects().checks) {
    require_bound(check.symbols(), bound, check.subject + ": ");
  }
}

}  // namespace

void verify(const Function& function) {
  const std::vector<Symbol> symbols = function.parameter_symbols();
  verify_region(function, {symbols.begin(), symbols.end()});
}

}  // namespace plait::ir
