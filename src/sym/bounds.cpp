// Interval arithmetic. An end that overflows becomes "no bound".

#include <algorithm>
#include <array>

#include "sym/terms.hpp"

namespace plait::sym {
namespace {

constexpr std::int64_t no_lowest = Bounds{}.lowest;
constexpr std::int64_t no_highest = Bounds{}.highest;

bool is_infinite(std::int64_t end) { return end == no_lowest || end == no_highest; }

std::int64_t add_ends(std::int64_t a, std::int64_t b, std::int64_t unbounded) {
  std::int64_t sum = 0;
  if (a == unbounded || b == unbounded || __builtin_add_overflow(a, b, &sum)) return unbounded;
  return sum;
}

std::int64_t multiply_ends(std::int64_t a, std::int64_t b) {
  if (a == 0 || b == 0) return 0;
  std::int64_t result = 0;
  if (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &result)) {
    return (a < 0) == (b < 0) ? no_highest : no_lowest;
  }
  return result;
}

Bounds add(Bounds a, Bounds b) {
  return {add_ends(a.lowest, b.lowest, no_lowest), add_ends(a.highest, b.highest, no_highest)};
}

Bounds multiply(Bounds a, Bounds b) {
  const std::array corners = {multiply_ends(a.lowest, b.lowest), multiply_ends(a.lowest, b.highest),
                              multiply_ends(a.highest, b.lowest),
                              multiply_ends(a.highest, b.highest)};
  return {std::ranges::min(corners), std::ranges::max(corners)};
}

Bounds quotient(Bounds a, Bounds b) {
  if (b.lowest < 0) return {};
  const std::int64_t least = std::max<std::int64_t>(b.lowest, 1);
  const auto divide = [](std::int64_t end, std::int64_t divisor) {
    return is_infinite(end) ? end : floor_quotient(end, divisor);
  };
  Bounds result = {divide(a.lowest, a.lowest < 0 ? least : b.highest),
                   divide(a.highest, a.highest < 0 ? b.highest : least)};
  if (b.lowest == 0) {
    result = {std::min<std::int64_t>(result.lowest, 0), std::max<std::int64_t>(result.highest, 0)};
  }
  return result;
}

Bounds remainder(Bounds a, Bounds b) {
  if (b.lowest < 0) return {};
  const std::int64_t below =
      b.highest == no_highest ? no_highest : std::max<std::int64_t>(b.highest, 1) - 1;
  return {0, a.lowest >= 0 ? std::min(a.highest, below) : below};
}

Bounds bounds_of(const Atom& atom) {
  if (atom.symbol) return atom.symbol->bounds();
  const Bounds a = atom.left.bounds();
  const Bounds b = atom.right.bounds();
  switch (atom.kind) {
    case Atom::Kind::floor_div: return quotient(a, b);
    case Atom::Kind::mod: return remainder(a, b);
    case Atom::Kind::min: return {std::min(a.lowest, b.lowest), std::min(a.highest, b.highest)};
    default: return {std::max(a.lowest, b.lowest), std::max(a.highest, b.highest)};
  }
}

}  // namespace

Bounds bounds_of(const std::vector<Term>& terms) {
  Bounds sum = {0, 0};
  for (const Term& term : terms) {
    Bounds bounds = {term.coefficient, term.coefficient};
    for (const Atom& atom : term.factors) bounds = multiply(bounds, bounds_of(atom));
    sum = add(sum, bounds);
  }
  return sum;
}

Bounds shifted(Bounds bounds, std::int64_t offset) { return add(bounds, {offset, offset}); }

}  // namespace plait::sym
