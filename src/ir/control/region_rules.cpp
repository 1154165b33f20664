#include "ir/control/region_rules.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ir/function.hpp"

namespace plait::ir {
namespace {

using Types = std::vector<Type>;

void insist(bool holds, const char* rule) {
  if (!holds) throw Error(rule);
}

void insist_on_types(std::string_view what, const Types& found, const Types& wanted) {
  if (found != wanted) fail("{} must be {}, not {}", what, bracketed(wanted), bracketed(found));
}

bool mentions_any(const Types& types, const auto& symbols) {
  std::set<Symbol> used;
  for (const Type& type : types) {
    for (const Expr& extent : type.shape) collect_symbols(extent, used);
  }
  return std::ranges::any_of(symbols, [&](const Symbol& symbol) { return used.contains(symbol); });
}

void insist_on_derivative(const std::string& name, const Function& rule, const Types& takes,
                          const Types& gives) {
  insist(rule.effects().binders.empty(), "its rules must bind no symbol");
  const auto compare = [&](const char* verb, const Types& found, const Types& wanted) {
    if (found == wanted) return;
    fail("its {} rule must {} {}, not {}", name, verb, bracketed(wanted), bracketed(found));
  };
  compare("take", types_of(rule.parameters()), takes);
  compare("give", types_of(rule.results()), gives);
}

/// The types of the carried values. `operands` are as the body is to see them.
Types carried_types(const Function& body, const std::vector<Symbol>& symbols, std::size_t carried,
                    const Types& operands) {
  const Types parameters = types_of(body.parameters());
  insist(parameters.size() == operands.size(), "its body needs a parameter for each operand");
  insist(carried <= parameters.size() && carried <= body.results().size(),
         "its body must take and give each carried value");
  insist(!mentions_any(operands, symbols), "its operands cannot have the extents that it binds");
  const Types types = first_of(parameters, carried);
  match_types(types, symbols, first_of(operands, carried), "the first carried values");
  match_types(types, symbols, first_of(types_of(body.results()), carried),
              "the next carried values");
  insist_on_types("the other operands", rest_of(operands, carried), rest_of(parameters, carried));
  return types;
}

}  // namespace

sym::Substitution match_types(const Types& types, const std::vector<Symbol>& symbols,
                              const Types& found, std::string_view what) {
  sym::Substitution values;
  Types wanted = types;
  for (std::size_t i = 0; i < std::min(types.size(), found.size()); ++i) {
    for (int axis = 0; axis < std::min(types[i].rank(), found[i].rank()); ++axis) {
      const std::optional<Symbol> symbol = types[i].shape[axis].symbol();
      if (!symbol || std::ranges::count(symbols, *symbol) == 0) {
        insist(!mentions_any({{DType::f32, {types[i].shape[axis]}}}, symbols),
               "a symbol that it binds must stand alone as an extent");
        continue;
      }
      wanted[i].shape[axis] = values.emplace(*symbol, found[i].shape[axis]).first->second;
    }
  }
  insist_on_types(what, found, wanted);
  insist(values.size() == symbols.size(), "each symbol that it binds must be a result's extent");
  for (const Symbol& symbol : symbols) {
    insist(symbol.bounds().lowest == 0 && symbol.bounds().highest == sym::Bounds{}.highest,
           "a symbol that it binds must allow every extent");
  }
  return values;
}

Types result_types(const Composite& op, const Types& operands) {
  insist(op.body->effects().binders.empty(), "its body must bind no symbol");
  if (operands.size() != op.body->parameters().size()) {
    fail("it takes {} operands", op.body->parameters().size());
  }
  insist(operands == types_of(op.body->parameters()), "its body takes other types");
  Types results = types_of(op.body->results());
  const Types primals = joined(operands, results);
  // A rule may cover only the first operands: the others follow the body.
  const auto covered = [&](std::ptrdiff_t count) {
    return first_of(operands, std::clamp<std::ptrdiff_t>(count, 0, std::ssize(operands)));
  };
  if (op.jvp) {
    const std::ptrdiff_t count = std::ssize(op.jvp->parameters()) - std::ssize(primals);
    insist_on_derivative("jvp", *op.jvp, joined(primals, covered(count)), results);
  }
  if (op.vjp) {
    insist_on_derivative("vjp", *op.vjp, joined(primals, results),
                         covered(std::ssize(op.vjp->results())));
  }
  return results;
}

Types result_types(const If& op, const Types& operands) {
  insist(!operands.empty() && operands[0] == Type{DType::boolean, {}},
         "the condition must be a bool of rank 0");
  insist(!op.types.empty(), "it needs a result");
  for (const Region& branch : {op.then_branch, op.else_branch}) {
    insist_on_types("the captured values", rest_of(operands, 1), types_of(branch->parameters()));
    match_types(op.types, op.symbols, types_of(branch->results()), "a branch's results");
    insist(!mentions_any(op.types, inner_symbols(*branch)),
           "an extent that a branch binds cannot leave it");
    const std::set<Symbol> used = free_symbols(*branch);
    insist(std::ranges::none_of(op.symbols, [&](const Symbol& s) { return used.contains(s); }),
           "a branch cannot use the extents that the node binds");
  }
  return op.types;
}

Types result_types(const While& op, const Types& operands) {
  Types types = carried_types(*op.body, op.symbols, op.body->results().size(), operands);
  insist(!types.empty() && types[0] == Type{DType::boolean, {}},
         "the condition must be a bool of rank 0");
  insist(!op.bound || !mentions_any({{DType::f32, {*op.bound}}}, op.symbols),
         "its bound cannot depend on the extents that it binds");
  return types;
}

Types result_types(const Scan& op, const Types& operands) {
  insist(op.carried >= 0 && op.scanned >= 0 && op.scanned <= std::ssize(operands) - op.carried,
         "it has too few operands");
  insist(!op.body->results().empty(), "it needs a result");
  Types seen = operands;
  for (int i = op.carried; i < op.carried + op.scanned; ++i) {
    Shape& shape = seen[i].shape;
    insist(!shape.empty() && shape[0] == op.length, "axis 0 of a scanned value must be its length");
    shape.erase(shape.begin());
  }
  const Types carried = carried_types(*op.body, op.symbols, op.carried, seen);
  Types stacked = rest_of(types_of(op.body->results()), op.carried);
  for (Type& type : stacked) type.shape.insert(type.shape.begin(), op.length);
  const Types with_length = joined(stacked, {{DType::f32, {op.length}}});
  insist(!mentions_any(with_length, op.symbols) && !mentions_any(stacked, inner_symbols(*op.body)),
         "the values that it stacks must have the same extents at every step");
  return joined(carried, stacked);
}

Types result_types(const Custom& op, const Types& /*operands*/) {
  insist(!op.types.empty(), "it needs a result");
  insist(!op.native || op.symbols.empty(), "its results' extents must follow from its operands'");
  return op.types;
}

}  // namespace plait::ir
