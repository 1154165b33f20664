#include "loop/free_symbols.hpp"

#include <ranges>

#include "base/overloaded.hpp"

namespace plait::loop {

std::set<Symbol> free_symbols(const Block& body) {
  std::set<Symbol> symbols;
  const auto use = [&](const Expr& expr) { collect_symbols(expr, symbols); };
  const auto visit = Overloaded{
      [&](const Index& op) { use(op.value); },
      [&](const Bind& op) { symbols.erase(op.symbol); },
      [&](const Lanes& op) { symbols.erase(op.symbol); },
      [&](const Alias& op) { use(op.start.offset); },
      [&](const For& op) {
        symbols.merge(free_symbols(op.body));
        symbols.erase(op.index);
        use(op.begin);
        use(op.end);
      },
      [&](const While& op) { symbols.merge(free_symbols(op.body)); },
      [&](const If& op) {
        symbols.merge(free_symbols(op.then_block));
        symbols.merge(free_symbols(op.else_block));
      },
      [&](const Copy& op) {
        for (const Expr& expr : {op.to.offset, op.from.offset, op.bytes}) use(expr);
      },
      [&](const Call& op) {
        for (const Address& address : op.buffers) use(address.offset);
        for (const Expr& integer : op.integers) use(integer);
      },
      [&](const auto& op) {
        if constexpr (requires { op.address; }) use(op.address.offset);
      },
  };
  // From the end, so that a definition is met after its uses.
  for (const Instruction& next : body | std::views::reverse) std::visit(visit, next.operation);
  return symbols;
}

}  // namespace plait::loop
