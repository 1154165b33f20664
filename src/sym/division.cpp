// Floor division and modulo. Both reduce their operands in the same way, so that a quotient and its
// remainder always keep the forms that `recombine` joins again.

#include <algorithm>
#include <numeric>

#include "sym/terms.hpp"

namespace plait::sym {
namespace {

/// `quotient * divisor + remainder`, where the remainder need not be in range.
struct Division {
  Expr quotient;
  Expr remainder;
};

std::optional<Term> divide_exactly(Term term, const Term& divisor) {
  if (floor_remainder(term.coefficient, divisor.coefficient) != 0) return std::nullopt;
  term.coefficient = floor_quotient(term.coefficient, divisor.coefficient);
  for (const Atom& factor : divisor.factors) {
    const auto found = std::ranges::find(term.factors, factor);
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

Term common_factor(Term a, const Term& b) {
  Term common = {std::gcd(a.coefficient, b.coefficient), {}};
  for (const Atom& factor : b.factors) {
    const auto found = std::ranges::find(a.factors, factor);
    if (found == a.factors.end()) continue;
    common.factors.push_back(factor);
    a.factors.erase(found);
  }
  return common;
}

/// The term of the highest degree; for a constant, the constant.
Term leading_term(const Expr& expr) {
  if (expr.constant()) return {expr.offset(), {}};
  return std::ranges::max(expr.terms(), {}, [](const Term& term) { return term.factors.size(); });
}

/// Moves the evident multiples of `b` out of `a`.
Division take_multiples(const Expr& a, const Expr& b) {
  const Term leading = leading_term(b);
  std::vector<Term> multiples;
  for (const Term& term : a.terms()) {
    if (auto multiple = divide_exactly(term, leading)) multiples.push_back(std::move(*multiple));
  }
  const Expr quotient(b.constant() ? floor_quotient(a.offset(), b.offset()) : 0, multiples);
  const Expr remainder = plain_sum(a, -(quotient * b));
  if (remainder.terms().size() + multiples.size() > a.terms().size()) return {0, a};
  return {quotient, remainder};
}

bool is_below(const Expr& a, const Expr& b) { return prove_less_equal(0, a) && prove_less(a, b); }

/// The operation of `kind`, if `expr` is just that, plus a constant.
const Atom* lone_atom(const Expr& expr, Atom::Kind kind) {
  if (expr.terms().size() != 1) return nullptr;
  const Term& term = expr.terms().front();
  const bool alone = term.coefficient == 1 && term.factors.size() == 1;
  return alone && term.factors.front().kind == kind ? &term.factors.front() : nullptr;
}

/// `a` is `scale * numerator + low` and `b` is `scale * denominator`, with `low` in [0, scale).
struct Cancelled {
  Expr scale;
  Expr numerator;
  Expr denominator;
  Expr low;
};

std::optional<Cancelled> cancel_common_factor(const Expr& a, const Expr& b) {
  for (const Term& term : a.terms()) {
    const Expr scale = from_term(common_factor(term, leading_term(b)));
    if (scale == 1 || scale.bounds().lowest < 0) continue;
    const Division denominator = take_multiples(b, scale);
    const Division numerator = take_multiples(a, scale);
    if (denominator.remainder != 0) continue;
    if (numerator.remainder == 0 || is_below(numerator.remainder, scale)) {
      return Cancelled{scale, numerator.quotient, denominator.quotient, numerator.remainder};
    }
  }
  return std::nullopt;
}

/// The quotient, where bounds alone decide it.
std::optional<std::int64_t> known_quotient(const Expr& a, const Expr& b) {
  if (a == 0 || is_below(a, b)) return 0;
  const Bounds bounds = a.bounds();
  if (!b.constant() || bounds.lowest == Bounds{}.lowest || bounds.highest == Bounds{}.highest) {
    return std::nullopt;
  }
  const std::int64_t quotient = floor_quotient(bounds.lowest, b.offset());
  if (quotient != floor_quotient(bounds.highest, b.offset())) return std::nullopt;
  return quotient;
}

std::ptrdiff_t count_divisions(const Expr& expr) {
  return std::ranges::count_if(expr.terms(), [](const Term& term) {
    return std::ranges::any_of(term.factors, [](const Atom& atom) {
      return atom.kind == Atom::Kind::floor_div || atom.kind == Atom::Kind::mod;
    });
  });
}

/// `expr` with one remainder spelled out, if that cancels a quotient.
std::optional<Expr> recombine_once(const Expr& expr) {
  const std::ptrdiff_t divisions = count_divisions(expr);
  if (divisions < 2) return std::nullopt;
  for (const Term& term : expr.terms()) {
    for (std::size_t i = 0; i < term.factors.size(); ++i) {
      const Atom& atom = term.factors[i];
      if (atom.kind != Atom::Kind::mod) continue;
      const Expr spelled = plain_sum(atom.left, -(atom.right * floor_div(atom.left, atom.right)));
      const Expr others = plain_sum(expr, -from_term(term));
      Expr candidate = plain_sum(others, from_term(without_factor(term, i)) * spelled);
      if (count_divisions(candidate) < divisions) return candidate;
    }
  }
  return std::nullopt;
}

}  // namespace

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checked_multiply(a, -1);
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::int64_t floor_remainder(std::int64_t a, std::int64_t b) {
  if (b == 0 || b == -1) return 0;
  const std::int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Expr floor_div(const Expr& a, const Expr& b) {
  if (b == 0) return 0;
  if (b == 1) return a;
  if (a.constant() && b.constant()) return floor_quotient(a.offset(), b.offset());
  if (b.bounds().highest < 0) return floor_div(-a, -b);

  const auto [whole, rest] = take_multiples(a, b);
  if (const auto quotient = known_quotient(rest, b)) return whole + *quotient;
  if (const auto cancelled = cancel_common_factor(rest, b)) {
    return whole + floor_div(cancelled->numerator, cancelled->denominator);
  }
  const Atom* inner = lone_atom(rest, Atom::Kind::floor_div);
  if (inner != nullptr && inner->right.bounds().lowest >= 0 && b.bounds().lowest >= 0) {
    return whole + floor_div(inner->left + rest.offset() * inner->right, inner->right * b);
  }
  return whole + from_atom({Atom::Kind::floor_div, std::nullopt, rest, b});
}

Expr mod(const Expr& a, const Expr& b) {
  if (b == 0 || b == 1) return 0;
  if (a.constant() && b.constant()) return floor_remainder(a.offset(), b.offset());
  if (b.bounds().highest < 0) return -mod(-a, -b);

  const Expr rest = take_multiples(a, b).remainder;
  if (const auto quotient = known_quotient(rest, b)) return rest - *quotient * b;
  if (const auto cancelled = cancel_common_factor(rest, b)) {
    return cancelled->scale * mod(cancelled->numerator, cancelled->denominator) + cancelled->low;
  }
  return from_atom({Atom::Kind::mod, std::nullopt, rest, b});
}

Expr ceil_div(const Expr& a, const Expr& b) { return floor_div(a + b - 1, b); }

Expr recombine(Expr expr) {
  while (std::optional<Expr> simpler = recombine_once(expr)) expr = std::move(*simpler);
  return expr;
}

}  // namespace plait::sym
