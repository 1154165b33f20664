#include "base/text.hpp"
#include "sym/expr.hpp"

namespace plait::sym {
namespace {

using NameOf = std::function<std::string(const Symbol&)>;

std::string operand_text(const Expr& expr, const NameOf& name_of) {
  const std::string text = to_string(expr, name_of);
  return expr.symbol() || (expr.constant() && expr.offset() >= 0) ? text : "(" + text + ")";
}

/// `in_product` puts an infix operation in parentheses.
std::string atom_text(const Atom& atom, bool in_product, const NameOf& name_of) {
  if (atom.symbol) return name_of(*atom.symbol);
  if (atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max) {
    return (atom.kind == Atom::Kind::min ? "min(" : "max(") + to_string(atom.left, name_of) + ", " +
           to_string(atom.right, name_of) + ")";
  }
  const std::string text = operand_text(atom.left, name_of) +
                           (atom.kind == Atom::Kind::mod ? " % " : " // ") +
                           operand_text(atom.right, name_of);
  return in_product ? "(" + text + ")" : text;
}

void append_term(std::string& text, const Term& term, const NameOf& name_of) {
  const bool negative = term.coefficient < 0;
  const std::string magnitude = std::to_string(term.coefficient).substr(negative ? 1 : 0);
  const bool in_product = term.coefficient != 1 || term.factors.size() > 1;
  if (!text.empty()) {
    text += negative ? " - " : " + ";
  } else if (negative) {
    text += "-";
  }
  if (term.factors.empty()) {
    text += magnitude;
  } else if (magnitude != "1") {
    text += magnitude + "*";
  }
  text += join(term.factors, "*",
               [&](const Atom& atom) { return atom_text(atom, in_product, name_of); });
}

}  // namespace

std::string to_string(const Expr& expr, const NameOf& name_of) {
  std::string text;
  for (const Term& term : expr.terms()) append_term(text, term, name_of);
  if (expr.offset() != 0 || text.empty()) append_term(text, {expr.offset(), {}}, name_of);
  return text;
}

std::string to_string(const Expr& expr) {
  return to_string(expr, [](const Symbol& symbol) { return symbol.name(); });
}

}  // namespace plait::sym
