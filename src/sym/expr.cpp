// Canonical form, and the ring operations.

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "sym/terms.hpp"

namespace plait::sym {

struct Expr::Sum {
  std::vector<Term> terms;
  Bounds bounds;
  std::size_t hash;
};

namespace {

std::strong_ordering order_factors(const Term& a, const Term& b) {
  return std::lexicographical_compare_three_way(
      a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
      [](const Atom& x, const Atom& y) { return order(x, y); });
}

std::size_t hash_terms(const std::vector<Term>& terms) {
  std::size_t hash = 0;
  for (const Term& term : terms) {
    hash = mix_hash(hash, term.coefficient);
    for (const Atom& atom : term.factors) {
      hash = mix_hash(hash, atom.symbol ? atom.symbol->id() : static_cast<std::size_t>(atom.kind));
      hash = mix_hash(mix_hash(hash, atom.left.hash()), atom.right.hash());
    }
  }
  return hash;
}

/// The terms, with the constant as one that has no factors.
std::vector<Term> all_terms(const Expr& expr) {
  std::vector<Term> terms = expr.terms();
  if (expr.offset() != 0) terms.push_back({expr.offset(), {}});
  return terms;
}

}  // namespace

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("a size is too large: {} + {} overflows", a, b);
  return sum;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail("a size is too large: {} * {} overflows", a, b);
  return result;
}

std::strong_ordering order(const Atom& a, const Atom& b) {
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.symbol && b.symbol) return *a.symbol <=> *b.symbol;
  const auto left = order(a.left, b.left);
  return std::is_neq(left) ? left : order(a.right, b.right);
}

std::strong_ordering order(const Expr& a, const Expr& b) {
  if (a.terms().size() != b.terms().size()) return b.terms().size() <=> a.terms().size();
  for (std::size_t i = 0; i < a.terms().size(); ++i) {
    const Term& x = a.terms()[i];
    const Term& y = b.terms()[i];
    if (const auto factors = order_factors(x, y); std::is_neq(factors)) return factors;
    if (x.coefficient != y.coefficient) return x.coefficient <=> y.coefficient;
  }
  return a.offset() <=> b.offset();
}

Expr::Expr(const Symbol& symbol) : Expr(from_atom({.symbol = symbol})) {}

Expr::Expr(std::int64_t offset, std::vector<Term> terms) : offset_(offset) {
  for (Term& term : terms) {
    std::ranges::sort(term.factors,
                      [](const Atom& a, const Atom& b) { return std::is_lt(order(a, b)); });
  }
  std::ranges::sort(terms,
                    [](const Term& a, const Term& b) { return std::is_lt(order_factors(a, b)); });

  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset_ = checked_add(offset_, term.coefficient);
    } else if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return;

  const Bounds bounds = bounds_of(merged);
  const std::size_t hash = hash_terms(merged);
  sum_ = std::make_shared<const Sum>(Sum{std::move(merged), bounds, hash});
}

const std::vector<Term>& Expr::terms() const {
  static const std::vector<Term> none;
  return sum_ ? sum_->terms : none;
}

std::optional<std::int64_t> Expr::constant() const {
  return sum_ ? std::nullopt : std::optional(offset_);
}

std::optional<Symbol> Expr::symbol() const {
  if (offset_ != 0 || terms().size() != 1) return std::nullopt;
  const Term& term = terms().front();
  if (term.coefficient != 1 || term.factors.size() != 1) return std::nullopt;
  return term.factors.front().symbol;
}

Bounds Expr::bounds() const {
  return sum_ ? shifted(sum_->bounds, offset_) : Bounds{offset_, offset_};
}

std::size_t Expr::hash() const { return mix_hash(sum_ ? sum_->hash : 0, offset_); }

bool Expr::operator==(const Expr& other) const {
  if (offset_ != other.offset_) return false;
  if (sum_ == other.sum_) return true;
  return sum_ && other.sum_ && sum_->hash == other.sum_->hash && sum_->terms == other.sum_->terms;
}

Expr from_atom(Atom atom) { return from_term({1, {std::move(atom)}}); }

Expr from_term(Term term) { return {0, {std::move(term)}}; }

Term without_factor(Term term, std::size_t position) {
  term.factors.erase(term.factors.begin() + static_cast<std::ptrdiff_t>(position));
  return term;
}

Expr plain_sum(const Expr& a, const Expr& b) {
  if (a == 0) return b;
  if (b == 0) return a;
  std::vector<Term> terms = a.terms();
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return {checked_add(a.offset(), b.offset()), std::move(terms)};
}

Expr operator+(const Expr& a, const Expr& b) {
  const Expr sum = plain_sum(a, b);
  return a.constant() || b.constant() ? sum : recombine(sum);
}

Expr operator-(const Expr& a, const Expr& b) { return a + -b; }

Expr operator-(const Expr& a) { return a * -1; }

Expr operator*(const Expr& a, const Expr& b) {
  if (a.constant() && b.constant()) return checked_multiply(a.offset(), b.offset());
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> products;
  const std::vector<Term> right_terms = all_terms(b);
  for (const Term& left : all_terms(a)) {
    for (const Term& right : right_terms) {
      Term& term = products.emplace_back(left);
      term.coefficient = checked_multiply(left.coefficient, right.coefficient);
      term.factors.insert(term.factors.end(), right.factors.begin(), right.factors.end());
    }
  }
  return {0, std::move(products)};
}

Expr product(const std::vector<Expr>& factors) {
  if (std::ranges::find(factors, Expr(0)) != factors.end()) return 0;
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

}  // namespace plait::sym
