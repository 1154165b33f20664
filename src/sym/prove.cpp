// Proves inequalities where intervals are too coarse, by replacing one atom after another with a
// symbolic limit on its value.

#include <plait/error.hpp>

#include <algorithm>

#include "sym/terms.hpp"

namespace plait::sym {
namespace {

/// Replacements tried in one proof: enough for an index of any real rank, and an end to the search.
constexpr int step_budget = 48;
/// A longer sum counts as several steps, as each replacement rebuilds all of it.
constexpr int terms_of_a_step = 8;

/// An expression seen as `rest + slope * atom`.
struct Line {
  Expr rest;
  Expr slope;
};

std::optional<Line> line_in(const Expr& expr, const Atom& atom) {
  std::vector<Term> rest;
  std::vector<Term> slope;
  for (const Term& term : expr.terms()) {
    if (std::ranges::count(term.factors, atom) > 1) return std::nullopt;
    const auto found = std::ranges::find(term.factors, atom);
    if (found == term.factors.end()) {
      rest.push_back(term);
    } else {
      slope.push_back(without_factor(term, found - term.factors.begin()));
    }
  }
  return Line{{expr.offset(), std::move(rest)}, {0, std::move(slope)}};
}

/// The atoms that have symbolic limits: operations first, then indices from the newest, since an
/// index's end mentions only older symbols.
std::vector<Atom> replaceable_atoms(const Expr& expr) {
  std::vector<Atom> atoms;
  for (const Term& term : expr.terms()) {
    for (const Atom& atom : term.factors) {
      const bool has_limits = !atom.symbol || atom.symbol->end() != nullptr;
      if (has_limits) atoms.push_back(atom);
    }
  }
  std::ranges::sort(atoms, [](const Atom& a, const Atom& b) { return std::is_gt(order(a, b)); });
  atoms.erase(std::unique(atoms.begin(), atoms.end()), atoms.end());
  return atoms;
}

class Prover {
 public:
  bool is_nonnegative(const Expr& expr) {
    const Bounds bounds = expr.bounds();
    if (bounds.lowest >= 0) return true;
    if (bounds.highest < 0) return false;
    for (const Atom& atom : replaceable_atoms(expr)) {
      steps_left_ -= std::max(static_cast<int>(expr.terms().size()) / terms_of_a_step, 1);
      if (steps_left_ < 0) return false;
      const std::optional<Line> line = line_in(expr, atom);
      if (!line) continue;
      const Bounds slope = line->slope.bounds();
      if (slope.lowest < 0 && slope.highest > 0) continue;
      if (holds_at_worst(*line, atom, slope.lowest < 0)) return true;
      if (atom.symbol) return false;  // Indices are independent: another order would do no better.
    }
    return false;
  }

 private:
  /// Whether the line is not negative at the atom's highest value if it `falls`, else at its
  /// lowest.
  bool holds_at_worst(const Line& line, const Atom& atom, bool falls) {
    const auto holds_at = [&](const Expr& value, const Expr& scale = 1) {
      return is_nonnegative(plain_sum(line.rest * scale, line.slope * value));
    };
    if (atom.symbol) return holds_at(falls ? *atom.symbol->end() - 1 : 0);
    const Expr& a = atom.left;
    const Expr& b = atom.right;
    switch (atom.kind) {
      case Atom::Kind::floor_div:
        return b.bounds().lowest > 0 && holds_at(falls ? a : a - b + 1, b);
      case Atom::Kind::mod: return b.bounds().lowest >= 0 && holds_at(falls ? b - 1 : 0);
      default:
        // Either operand is a limit on one side; on the other, the atom is one of the two.
        return falls == (atom.kind == Atom::Kind::min) ? holds_at(a) || holds_at(b)
                                                       : holds_at(a) && holds_at(b);
    }
  }

  int steps_left_ = step_budget;
};

/// Whether `a + gap <= b`.
bool prove_gap(const Expr& a, const Expr& b, std::int64_t gap) {
  try {
    return Prover().is_nonnegative(plain_sum(b, -a) - gap);
  } catch (const Error&) {
    return false;  // The proof overflowed, which says nothing of the claim.
  }
}

}  // namespace

bool prove_less_equal(const Expr& a, const Expr& b) {
  if (a.bounds().highest <= b.bounds().lowest) return true;
  return a.bounds().lowest <= b.bounds().highest && prove_gap(a, b, 0);
}

bool prove_less(const Expr& a, const Expr& b) {
  if (a.bounds().highest < b.bounds().lowest) return true;
  return a.bounds().lowest < b.bounds().highest && prove_gap(a, b, 1);
}

bool prove_different(const Expr& a, const Expr& b) { return prove_less(a, b) || prove_less(b, a); }

Expr min(const Expr& a, const Expr& b) {
  if (prove_less_equal(a, b)) return a;
  if (prove_less_equal(b, a)) return b;
  const bool sorted = std::is_lt(order(a, b));
  return from_atom({Atom::Kind::min, std::nullopt, sorted ? a : b, sorted ? b : a});
}

Expr max(const Expr& a, const Expr& b) {
  if (prove_less_equal(a, b)) return b;
  if (prove_less_equal(b, a)) return a;
  const bool sorted = std::is_lt(order(a, b));
  return from_atom({Atom::Kind::max, std::nullopt, sorted ? a : b, sorted ? b : a});
}

}  // namespace plait::sym
