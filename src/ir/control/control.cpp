#include "ir/control/control.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ir/build.hpp"
#include "ir/control/capture.hpp"

namespace plait::ir {
namespace {

using Values = std::vector<Value>;

/// What schedules are costed for, at least, where an extent changes from step to step.
constexpr std::int64_t likely_carried_extent = 64;

/// Gives one new symbol for each distinct list of extents.
class SymbolTable {
 public:
  Symbol symbol_for(const Shape& key, const char* name, std::int64_t likely) {
    const auto found = std::ranges::find(keys_, key);
    if (found != keys_.end()) return symbols[found - keys_.begin()];
    keys_.push_back(key);
    return symbols.emplace_back(Symbol::extent(name, likely));
  }

  std::vector<Symbol> symbols;

 private:
  std::vector<Shape> keys_;
};

bool are_equal(const Expr& a, const Expr& b) {
  return Check{Check::Relation::equal, a, b, {}}.is_proved();
}

void require_alike(const char* what, const Values& found, const Values& wanted) {
  const auto are_alike = [](const Value& a, const Value& b) {
    return a.dtype() == b.dtype() && a.rank() == b.rank();
  };
  if (std::ranges::equal(found, wanted, are_alike)) return;
  fail("{}{} must agree in dtype and rank, but are {} and {}",
       message_prefix(OriginScope::current()), what, bracketed(types_of(wanted)),
       bracketed(types_of(found)));
}

/// `x` with the extents of `shape`, but its own in the place of `symbols`.
Value fitted(const Value& x, Shape shape, const std::vector<Symbol>& symbols, Effects& effects) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::optional<Symbol> symbol = shape[axis].symbol();
    if (symbol && std::ranges::count(symbols, *symbol) > 0) shape[axis] = x.shape()[axis];
    if (are_equal(x.shape()[axis], shape[axis])) continue;
    const Check check = {Check::Relation::equal, x.shape()[axis], shape[axis],
                         fmt::format("{}axis {} of {}", message_prefix(OriginScope::current()),
                                     axis, to_string(x.type()))};
    if (check.is_refuted()) throw Error(check.failure());
    effects.checks.push_back(check);
  }
  return reshape(x, shape);
}

OpenRegion build_branch(const BranchBuilder& build) {
  OpenRegion region;
  region.results = build(region.effects);
  return region;
}

/// A loop's body, and the symbols that it needs.
struct LoopBody {
  OpenRegion region;
  std::vector<Symbol> symbols;
};

/// The carried types that the step of `body` calls for. Extents share a symbol for as long as they
/// have been alike in everything, so each round can only split symbols, and the rounds end.
std::vector<Type> widened_types(const LoopBody& body, std::size_t carried, SymbolTable& table) {
  std::vector<Type> types = types_of(first_of(body.region.parameters, carried));
  for (std::size_t i = 0; i < carried; ++i) {
    for (int axis = 0; axis < types[i].rank(); ++axis) {
      Expr& extent = types[i].shape[axis];
      const Expr& next = body.region.results[i].shape()[axis];
      const std::optional<Symbol> symbol = extent.symbol();
      const bool is_bound = symbol && std::ranges::count(body.symbols, *symbol) > 0;
      if (!is_bound && are_equal(extent, next)) continue;
      extent = table.symbol_for({extent, next}, "carried",
                                std::max(likely(next), likely_carried_extent));
    }
  }
  return types;
}

LoopBody build_loop_body(const Values& initial, const std::vector<Type>& slices,
                         const StepBuilder& step, Extents extents) {
  std::vector<Type> types = types_of(initial);
  std::vector<Symbol> symbols;
  while (true) {
    LoopBody body = {.symbols = symbols};
    auto& [first_serial, parameters, results, effects] = body.region;
    for (const Type& type : joined(types, slices)) parameters.push_back(make(Parameter{type}));
    results = step(parameters, effects);
    require_alike("the carried values before and after a step",
                  first_of(results, std::min(results.size(), initial.size())), initial);

    SymbolTable table;
    const std::vector<Type> widened =
        extents == Extents::fixed ? types : widened_types(body, initial.size(), table);
    if (table.symbols.size() == symbols.size()) {
      for (std::size_t i = 0; i < initial.size(); ++i) {
        results[i] = fitted(results[i], types[i].shape, symbols, effects);
      }
      return body;
    }
    types = widened;
    symbols = table.symbols;
  }
}

}  // namespace

Values cond(const Value& condition, const BranchBuilder& then_branch,
            const BranchBuilder& else_branch, Effects& effects, Extents extents) {
  const OpenRegion yes = build_branch(then_branch);
  return cond(condition, yes, build_branch(else_branch), effects, extents);
}

Values cond(const Value& condition, const OpenRegion& yes, OpenRegion no, Effects& effects,
            Extents extents) {
  require_alike("the results of the two branches", no.results, yes.results);
  if (yes.results.empty()) return {};

  std::vector<Type> types = types_of(yes.results);
  SymbolTable table;
  for (std::size_t i = 0; i < types.size() && extents == Extents::may_differ; ++i) {
    for (int axis = 0; axis < types[i].rank(); ++axis) {
      Expr& extent = types[i].shape[axis];
      const Expr& other = no.results[i].shape()[axis];
      if (extent == other) continue;
      extent = table.symbol_for({extent, other}, "chosen", std::max(likely(extent), likely(other)));
    }
  }
  for (std::size_t i = 0; i < types.size(); ++i) {
    no.results[i] = fitted(no.results[i], types[i].shape, table.symbols, no.effects);
  }
  Values captured;
  yes.list_captured(captured);
  no.list_captured(captured);
  return make_control(If{yes.close(captured), no.close(captured), types, table.symbols},
                      joined({condition}, captured), effects);
}

Values while_loop(const Values& initial, const std::optional<Expr>& bound, const StepBuilder& step,
                  Effects& effects, Extents extents) {
  const LoopBody body = build_loop_body(initial, {}, step, extents);
  Values captured;
  body.region.list_captured(captured);
  return make_control(While{body.region.close(captured), bound, body.symbols},
                      joined(initial, captured), effects);
}

Values scan(const Values& initial, const Scanned& scanned, const StepBuilder& step,
            Effects& effects, Extents extents) {
  Values operands = initial;
  std::vector<Type> slices;
  for (const Value& x : scanned.values) {
    if (x.rank() == 0) {
      fail("{}scan: a scalar has no axis to scan", message_prefix(OriginScope::current()));
    }
    slices.push_back({x.dtype(), rest_of(x.shape(), 1)});
    operands.push_back(fitted(x, joined({scanned.length}, slices.back().shape), {}, effects));
  }
  const LoopBody body = build_loop_body(initial, slices, step, extents);
  if (body.region.results.empty()) return {};
  Values captured;
  body.region.list_captured(captured);
  return make_control(
      Scan{body.region.close(captured), static_cast<int>(initial.size()),
           static_cast<int>(slices.size()), scanned.length, scanned.reverse, body.symbols},
      joined(operands, captured), effects);
}

Values failure(std::vector<Type> types, std::string message, Effects& effects) {
  effects.checks.push_back({Check::Relation::never, 0, 0, std::move(message)});
  Values results;
  results.reserve(types.size());
  for (Type& type : types) {
    std::ranges::replace_if(type.shape, [](const Expr& x) { return prove_less(x, 0); }, 0);
    results.push_back(zeros(type));
  }
  return results;
}

const Check* failure_of(const Function& region) {
  const std::vector<Check>& checks = region.effects().checks;
  const auto found = std::ranges::find(checks, Check::Relation::never, &Check::relation);
  return found == checks.end() ? nullptr : &*found;
}

Values make_control(Op op, Values operands, Effects& effects) {
  const NodePtr node = make_node(std::move(op), std::move(operands));
  if (!symbols_bound_by(*node).empty()) effects.binders.push_back(node);
  return results_of(node);
}

int carried_count(const Op& op) {
  if (const auto* loop = std::get_if<Scan>(&op)) return loop->carried;
  const auto* loop = std::get_if<While>(&op);
  return loop == nullptr ? 0 : static_cast<int>(loop->body->results().size());
}

int first_captured(const Op& op) {
  if (const auto* loop = std::get_if<Scan>(&op)) return loop->carried + loop->scanned;
  return std::holds_alternative<If>(op) ? 1 : carried_count(op);
}

std::size_t first_captured_parameter(const Node& node) {
  return node.as<If>() != nullptr ? 0 : first_captured(node.op());
}

const Value& operand_for(const Node& node, std::size_t position) {
  return node.operands()[node.as<If>() != nullptr ? position + 1 : position];
}

}  // namespace plait::ir
