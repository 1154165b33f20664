#include "formats/onnx/export/extents.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/onnx/export/arithmetic.hpp"

namespace plait::onnx::writer {

void Extents::bind(const ir::Symbol& symbol, const Var& value) {
  values_.insert_or_assign(symbol, value);
}

void Extents::bind_from(const Var& x, const Shape& shape, std::vector<ir::Symbol>& symbols) {
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const std::optional<ir::Symbol> symbol = shape[axis].symbol();
    if (!symbol || std::erase(symbols, *symbol) == 0) continue;
    bind(*symbol, graph_.add("Shape", DType::i64, {x}, {{"start", axis}, {"end", axis + 1}}));
  }
}

Var Extents::of(const sym::Atom& atom) {
  using Kind = sym::Atom::Kind;
  if (atom.symbol) {
    const auto found = values_.find(*atom.symbol);
    if (found == values_.end()) fail("no input gives the extent \"{}\"", atom.symbol->name());
    return found->second;
  }
  const Var a = of(atom.left);
  Var b = of(atom.right);
  if (atom.kind == Kind::min) return operate("Min", {a, b});
  if (atom.kind == Kind::max) return operate("Max", {a, b});

  // An expression may divide by 0 where its value does not matter.
  if (!prove_different(atom.right, 0)) b = select(test("Equal", {b, of(0)}), of(1), b);
  if (atom.kind == Kind::mod) return operate("Mod", {a, b});
  const bool truncates_down = prove_less_equal(0, atom.left) && prove_less_equal(0, atom.right);
  return operate("Div", {truncates_down ? a : operate("Sub", {a, operate("Mod", {a, b})}), b});
}

Var Extents::of(const Expr& extent) {
  std::optional<Var> total;
  const auto combine = [](const char* type, std::optional<Var>& so_far, const Var& x) {
    so_far = so_far ? operate(type, {*so_far, x}) : x;
  };
  for (const sym::Term& term : extent.terms()) {
    std::optional<Var> product;
    for (const sym::Atom& factor : term.factors) combine("Mul", product, of(factor));
    if (term.coefficient != 1) combine("Mul", product, graph_.list({term.coefficient}));
    combine("Add", total, product.value());
  }
  if (!total || extent.offset() != 0) combine("Add", total, graph_.list({extent.offset()}));
  return total.value();
}

Var Extents::scalar(const Expr& extent) {
  if (extent.constant()) return graph_.literal(Scalar::from_integer(DType::i64, extent.offset()));
  return operate("Squeeze", {of(extent), graph_.list({0})});
}

Var Extents::list(const Shape& extents) {
  if (const auto numbers = ir::static_extents(extents)) return graph_.list(*numbers);
  Vars parts;
  for (const Expr& extent : extents) parts.push_back(of(extent));
  if (parts.size() == 1) return parts[0];
  return operate("Concat", parts, {{"axis", 0}});
}

void Extents::require(const ir::Check& check) {
  using enum ir::Check::Relation;
  if (check.is_proved()) return;
  if (check.relation == never || check.is_refuted()) {
    const Var fault = witness ? operate("Add", {*witness, scalar(1)}) : scalar(1);
    graph_.add_check("check: " + check.failure(), fault);
    return;
  }
  const Var left = of(check.left);
  Var holds = test(check.relation == less_equal ? "LessOrEqual" : "Equal", {left, of(check.right)});
  if (check.relation == equal_or_one) holds = operate("Or", {holds, test("Equal", {left, of(1)})});
  graph_.add_check(fmt::format("check: {}: {}", check.subject, to_string(check)),
                   convert(operate("Not", {holds}), DType::i64));
}

}  // namespace plait::onnx::writer
