#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace plait::sym {

/// A closed range. The extreme values stand for "no bound".
struct Bounds {
  std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
  std::int64_t highest = std::numeric_limits<std::int64_t>::max();
};

class Expr;

/// An integer that is known only at run time. Each call of a factory makes a distinct symbol,
/// whatever its name.
class Symbol {
 public:
  /// A size: 0 or more. `likely` is the value that schedules are costed for.
  static Symbol extent(std::string name, std::int64_t likely = 64);
  /// A position in [0, `end`).
  static Symbol index(std::string name, const Expr& end);
  static Symbol bounded(std::string name, Bounds bounds = {}, std::int64_t likely = 1);

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] Bounds bounds() const;
  [[nodiscard]] std::int64_t likely() const;
  /// The `end` of an index; null for other symbols.
  [[nodiscard]] const Expr* end() const;
  /// Rises in order of creation.
  [[nodiscard]] std::uint64_t id() const { return id_; }

  bool operator==(const Symbol& other) const { return id_ == other.id_; }
  auto operator<=>(const Symbol& other) const { return id_ <=> other.id_; }

 private:
  struct State;
  explicit Symbol(State state);

  std::shared_ptr<const State> state_;
  std::uint64_t id_;
};

struct Term;

/// An integer expression in canonical form: a constant plus a sum of terms, each a coefficient
/// times a product of atoms. Immutable. `==` compares forms: true proves that the values are equal,
/// and false proves nothing.
class Expr {
 public:
  Expr(std::int64_t value = 0) : offset_(value) {}  // NOLINT(google-explicit-constructor)
  Expr(const Symbol& symbol);                       // NOLINT(google-explicit-constructor)
  /// The sum of `offset` and `terms`, which may come in any order.
  Expr(std::int64_t offset, std::vector<Term> terms);

  [[nodiscard]] std::int64_t offset() const { return offset_; }
  [[nodiscard]] const std::vector<Term>& terms() const;

  [[nodiscard]] std::optional<std::int64_t> constant() const;
  /// The symbol, if the expression is nothing more.
  [[nodiscard]] std::optional<Symbol> symbol() const;
  [[nodiscard]] Bounds bounds() const;
  [[nodiscard]] std::size_t hash() const;

  bool operator==(const Expr& other) const;

 private:
  struct Sum;
  std::int64_t offset_ = 0;
  std::shared_ptr<const Sum> sum_;  // Null for a constant.
};

/// A factor of a term: a symbol, or an operation that does not multiply out.
struct Atom {
  enum class Kind : std::uint8_t { symbol, floor_div, mod, min, max };
  Kind kind = Kind::symbol;
  std::optional<Symbol> symbol;
  Expr left;
  Expr right;

  bool operator==(const Atom&) const = default;
};

struct Term {
  std::int64_t coefficient = 1;
  std::vector<Atom> factors;

  bool operator==(const Term&) const = default;
};

/// Arithmetic that overflows 64 bits throws `Error`.
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);

/// Division rounds down, and a remainder has the divisor's sign. Where the divisor is 0, the value
/// is some number, and evaluating it does not trap.
Expr floor_div(const Expr& a, const Expr& b);
Expr mod(const Expr& a, const Expr& b);
/// For a positive `b`.
Expr ceil_div(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
Expr product(const std::vector<Expr>& factors);

/// True only if it holds for all values of the symbols.
bool prove_less_equal(const Expr& a, const Expr& b);
bool prove_less(const Expr& a, const Expr& b);
bool prove_different(const Expr& a, const Expr& b);

using Substitution = std::map<Symbol, Expr>;
using Values = std::map<Symbol, std::int64_t>;

Expr substitute(const Expr& expr, const Substitution& substitution);
/// Throws `Error` if a symbol has no value.
std::int64_t evaluate(const Expr& expr, const Values& values);
/// The value when each symbol has its likely one.
std::int64_t likely(const Expr& expr);
/// The same, for estimates of cost, whose products would overflow an integer.
inline double likely_count(const Expr& expr) { return static_cast<double>(likely(expr)); }
/// Whether a schedule should be ready for that value. A symbol that is likely to be 1, as a batch
/// is, may as well be any size within its bounds.
bool may_well_reach(const Expr& expr, std::int64_t value);

void collect_symbols(const Expr& expr, std::set<Symbol>& symbols);
bool mentions(const Expr& expr, const Symbol& symbol);
/// The `s` for which `expr` is `base + s * symbol`, if neither `base` nor `s` mentions `symbol`.
std::optional<Expr> stride_of(const Expr& expr, const Symbol& symbol);

std::string to_string(const Expr& expr);
std::string to_string(const Expr& expr, const std::function<std::string(const Symbol&)>& name_of);

}  // namespace plait::sym
