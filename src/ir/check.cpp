#include "ir/check.hpp"

#include <fmt/core.h>

namespace plait::ir {
namespace {

/// "batch = 3", or as much of that as is known and not said twice.
std::string side_text(const sym::Expr& side, const sym::Values& values) {
  const sym::Expr value = substitute(side, {values.begin(), values.end()});
  if (side.constant() || !value.constant()) return to_string(side);
  return fmt::format("{} = {}", to_string(side), value.offset());
}

}  // namespace

bool Check::is_proved() const {
  if (relation == Relation::never) return false;
  if (relation == Relation::less_equal) return prove_less_equal(left, right);
  if (left == right || (relation == Relation::equal_or_one && left == 1)) return true;
  return prove_less_equal(left, right) && prove_less_equal(right, left);
}

bool Check::is_refuted() const {
  if (relation == Relation::never) return true;
  if (relation == Relation::less_equal) return prove_less(right, left);
  return prove_different(left, right) && (relation == Relation::equal || prove_different(left, 1));
}

std::set<sym::Symbol> Check::symbols() const {
  std::set<sym::Symbol> symbols;
  collect_symbols(left, symbols);
  collect_symbols(right, symbols);
  return symbols;
}

bool Check::holds(const sym::Values& values) const {
  return Check{relation, evaluate(left, values), evaluate(right, values), {}}.is_proved();
}

std::string Check::failure(const sym::Values& values) const {
  const std::string found = side_text(left, values);
  const std::string wanted = side_text(right, values);
  switch (relation) {
    case Relation::never: return subject;
    case Relation::equal: return fmt::format("{}: mismatch: {} is not {}", subject, found, wanted);
    case Relation::less_equal: return fmt::format("{}: {} is more than {}", subject, found, wanted);
    default: return fmt::format("{}: mismatch: {} is neither 1 nor {}", subject, found, wanted);
  }
}

std::string to_string(const Check& check) {
  if (check.relation == Check::Relation::never) return "false";
  const bool ordered = check.relation == Check::Relation::less_equal;
  return fmt::format("{} {} {}{}", to_string(check.left),
                     ordered ? "<=" : "==", to_string(check.right),
                     check.relation == Check::Relation::equal_or_one ? " or 1" : "");
}

std::string out_of_bounds_text(const Origin& origin, const sym::Symbol& symbol,
                               std::int64_t value) {
  const auto [lowest, highest] = symbol.bounds();
  return fmt::format("{}to_extent: {} is {}, but must be at {} {}", message_prefix(origin),
                     symbol.name(), value, value < lowest ? "least" : "most",
                     value < lowest ? lowest : highest);
}

}  // namespace plait::ir
