#pragma once

// What the files of the algebra share. Nothing outside this folder needs it.

#include <compare>

#include "sym/expr.hpp"

namespace plait::sym {

/// Throw `Error` on overflow.
std::int64_t checked_add(std::int64_t a, std::int64_t b);
std::int64_t checked_multiply(std::int64_t a, std::int64_t b);

/// Both give 0 for a divisor of 0.
std::int64_t floor_quotient(std::int64_t a, std::int64_t b);
std::int64_t floor_remainder(std::int64_t a, std::int64_t b);

/// The order of canonical form.
std::strong_ordering order(const Expr& a, const Expr& b);
std::strong_ordering order(const Atom& a, const Atom& b);

Expr from_atom(Atom atom);
Expr from_term(Term term);
/// `term` less its factor at `position`.
Term without_factor(Term term, std::size_t position);

/// The sum, before `recombine`.
Expr plain_sum(const Expr& a, const Expr& b);
/// Turns `c * (x // c) + x % c` back into `x`.
Expr recombine(Expr expr);

Bounds bounds_of(const std::vector<Term>& terms);
Bounds shifted(Bounds bounds, std::int64_t offset);

}  // namespace plait::sym
