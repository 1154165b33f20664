// Walks over an expression: values, substitution, and the symbols in it.

#include <algorithm>

#include "base/error.hpp"
#include "sym/terms.hpp"

namespace plait::sym {
namespace {

/// Rebuilds `expr` with `leaf(symbol)` for each symbol.
template <class Leaf>
Expr rebuild(const Expr& expr, const Leaf& leaf) {
  const auto rebuild_atom = [&](const Atom& atom) -> Expr {
    if (atom.symbol) return leaf(*atom.symbol);
    const Expr a = rebuild(atom.left, leaf);
    const Expr b = rebuild(atom.right, leaf);
    if (a == atom.left && b == atom.right) return from_atom(atom);
    switch (atom.kind) {
      case Atom::Kind::floor_div: return floor_div(a, b);
      case Atom::Kind::mod: return mod(a, b);
      case Atom::Kind::min: return min(a, b);
      default: return max(a, b);
    }
  };
  std::int64_t offset = expr.offset();
  std::vector<Term> terms;
  for (const Term& term : expr.terms()) {
    Expr value = term.coefficient;
    for (const Atom& atom : term.factors) value = value * rebuild_atom(atom);
    if (expr.terms().size() == 1) return value + offset;
    offset = checked_add(offset, value.offset());
    terms.insert(terms.end(), value.terms().begin(), value.terms().end());
  }
  return recombine({offset, std::move(terms)});
}

/// The same for numbers, without making an expression of each: every call of a program needs it.
template <class Leaf>
std::int64_t compute(const Expr& expr, const Leaf& leaf) {
  const auto compute_atom = [&](const Atom& atom) -> std::int64_t {
    if (atom.symbol) return leaf(*atom.symbol);
    const std::int64_t a = compute(atom.left, leaf);
    const std::int64_t b = compute(atom.right, leaf);
    switch (atom.kind) {
      case Atom::Kind::floor_div: return floor_quotient(a, b);
      case Atom::Kind::mod: return floor_remainder(a, b);
      case Atom::Kind::min: return std::min(a, b);
      default: return std::max(a, b);
    }
  };
  std::int64_t sum = expr.offset();
  for (const Term& term : expr.terms()) {
    std::int64_t value = term.coefficient;
    for (const Atom& atom : term.factors) value = checked_multiply(value, compute_atom(atom));
    sum = checked_add(sum, value);
  }
  return sum;
}

bool mentions(const Atom& atom, const Symbol& symbol) {
  if (atom.symbol) return *atom.symbol == symbol;
  return mentions(atom.left, symbol) || mentions(atom.right, symbol);
}

}  // namespace

Expr substitute(const Expr& expr, const Substitution& substitution) {
  return rebuild(expr, [&](const Symbol& symbol) {
    const auto found = substitution.find(symbol);
    return found == substitution.end() ? Expr(symbol) : found->second;
  });
}

std::int64_t evaluate(const Expr& expr, const Values& values) {
  return compute(expr, [&](const Symbol& symbol) {
    const auto found = values.find(symbol);
    if (found == values.end()) fail("the symbol \"{}\" has no value", symbol.name());
    return found->second;
  });
}

std::int64_t likely(const Expr& expr) {
  // More than any memory holds, and little enough that a cost may still multiply it.
  constexpr std::int64_t huge = std::int64_t{1} << 48;
  try {
    return std::min(compute(expr, std::mem_fn(&Symbol::likely)), huge);
  } catch (const Error&) {
    return huge;
  }
}

bool may_well_reach(const Expr& expr, std::int64_t value) {
  std::set<Symbol> symbols;
  collect_symbols(expr, symbols);
  const auto is_open = [](const Symbol& symbol) { return symbol.likely() <= 1; };
  return (std::ranges::any_of(symbols, is_open) ? expr.bounds().highest : likely(expr)) >= value;
}

void collect_symbols(const Expr& expr, std::set<Symbol>& symbols) {
  for (const Term& term : expr.terms()) {
    for (const Atom& atom : term.factors) {
      if (atom.symbol) symbols.insert(*atom.symbol);
      collect_symbols(atom.left, symbols);
      collect_symbols(atom.right, symbols);
    }
  }
}

bool mentions(const Expr& expr, const Symbol& symbol) {
  return std::ranges::any_of(expr.terms(), [&](const Term& term) {
    return std::ranges::any_of(term.factors,
                               [&](const Atom& atom) { return mentions(atom, symbol); });
  });
}

std::optional<Expr> stride_of(const Expr& expr, const Symbol& symbol) {
  std::vector<Term> stride;
  for (const Term& term : expr.terms()) {
    bool seen = false;
    for (std::size_t i = 0; i < term.factors.size(); ++i) {
      if (!mentions(term.factors[i], symbol)) continue;
      if (seen || !term.factors[i].symbol) return std::nullopt;
      seen = true;
      stride.push_back(without_factor(term, i));
    }
  }
  return Expr(0, std::move(stride));
}

}  // namespace plait::sym
