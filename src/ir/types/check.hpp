#pragma once

#include <cstdint>
#include <string>

#include "base/location.hpp"
#include "sym/expr.hpp"

namespace plait::ir {

/// A relation between extents that must hold at run time.
struct Check {
  enum class Relation : std::uint8_t { equal, less_equal, equal_or_one, never };

  /// `equal_or_one` holds if `left` is `right` or 1. For `never`, `subject` is the whole message.
  Relation relation = Relation::equal;
  sym::Expr left;
  sym::Expr right;
  /// Who needs it: "node \"/Add\": add: axis 1 of the operands f32[n, a] and f32[n, b]".
  std::string subject;

  /// Whether it is true, or false, for all values of the symbols.
  [[nodiscard]] bool is_proved() const;
  [[nodiscard]] bool is_refuted() const;
  [[nodiscard]] std::set<sym::Symbol> symbols() const;
  [[nodiscard]] bool holds(const sym::Values& values) const;
  /// The message for a failure, with the numbers of whichever sides `values` decides.
  [[nodiscard]] std::string failure(const sym::Values& values = {}) const;
};

/// "a == b".
std::string to_string(const Check& check);

/// The message for a run-time `value` that `symbol` cannot take.
std::string out_of_bounds_text(const Origin& origin, const sym::Symbol& symbol, std::int64_t value);

}  // namespace plait::ir
