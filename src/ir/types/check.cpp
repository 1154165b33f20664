#include "ir/types/check.hpp"

#include <fmt/format.h>
#include <plait/error.hpp>

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "base/text.hpp"

namespace plait::ir {
namespace {

/// "batch = 3", or as much of that as is known and not said twice.
std::string side_text(const sym::Expr& side, const sym::Values& values) {
  const sym::Expr value = substitute(side, {values.begin(), values.end()});
  if (side.constant() || !value.constant()) return to_string(side);
  return fmt::format("{} = {}", to_string(side), value.offset());
}

/// "a is 2 and b is 3", after `start`; or nothing, if `values` has none of `symbols`.
std::string values_text(std::string_view start, const std::set<sym::Symbol>& symbols,
                        const sym::Values& values) {
  std::vector<std::string> parts;
  for (const auto& [symbol, value] : values) {
    if (symbols.contains(symbol)) parts.push_back(fmt::format("{} is {}", symbol.name(), value));
  }
  return parts.empty() ? "" : std::string(start) + join(parts, " and ", std::identity{});
}

/// Beyond this, no limit is looked for.
constexpr std::int64_t largest_limit = std::int64_t{1} << 31;
/// How many values beyond a limit must fail for it to be one. A size that must be a multiple of
/// something has none.
constexpr std::int64_t values_beyond_a_limit = 256;

/// For a check that fails: the nearest value of `symbol` that passes it, if that is the end of a
/// range. `direction` is -1 to look for a greatest value, and 1 for a least.
std::optional<std::int64_t> limit_of(const Check& check, sym::Values values,
                                     const sym::Symbol& symbol, int direction) {
  const auto passes = [&](std::int64_t value) {
    values[symbol] = value;
    try {
      return value >= 0 && check.holds(values);
    } catch (const Error&) {
      return false;  // The check's arithmetic overflows.
    }
  };
  std::int64_t bad = values.at(symbol);
  std::int64_t good = bad;
  while (!passes(good)) {
    good = direction < 0 ? good / 2 : 2 * good + 1;
    if (good <= 0 || good > largest_limit) return std::nullopt;
  }
  while (std::abs(good - bad) > 1) {
    const std::int64_t middle = std::midpoint(good, bad);
    (passes(middle) ? good : bad) = middle;
  }
  // 1 passes many checks only because it broadcasts.
  if (!passes(good + direction) || (direction < 0 && good == 1)) return std::nullopt;
  for (std::int64_t step = 1; step <= values_beyond_a_limit; ++step) {
    if (passes(good - direction * step)) return std::nullopt;
  }
  return good;
}

/// "length is 600, but the model takes at most 512", if a check fails for such a reason.
std::optional<std::string> limit_text(const Check& check, const sym::Values& values) {
  const std::set<sym::Symbol> symbols = check.symbols();
  const auto is_sane = [&](const sym::Symbol& symbol) {
    const auto found = values.find(symbol);
    return found != values.end() && found->second >= 0 && found->second <= largest_limit;
  };
  if (!std::ranges::all_of(symbols, is_sane)) return std::nullopt;
  for (const int direction : {-1, 1}) {
    for (const sym::Symbol& symbol : symbols) {
      const std::optional<std::int64_t> limit = limit_of(check, values, symbol, direction);
      if (!limit) continue;
      std::set<sym::Symbol> others = symbols;
      others.erase(symbol);
      return fmt::format("{} is {}, but the model takes at {} {}{}", symbol.name(),
                         values.at(symbol), direction < 0 ? "most" : "least", *limit,
                         values_text(" when ", others, values));
    }
  }
  return std::nullopt;
}

std::string relation_text(const Check& check, const sym::Values& values) {
  const std::string found = side_text(check.left, values);
  const std::string wanted = side_text(check.right, values);
  switch (check.relation) {
    case Check::Relation::equal: return fmt::format("mismatch: {} is not {}", found, wanted);
    case Check::Relation::less_equal: return fmt::format("{} is more than {}", found, wanted);
    default: return fmt::format("mismatch: {} is neither 1 nor {}", found, wanted);
  }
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
  if (relation == Relation::never) return subject;
  const std::string detail = fmt::format("{}: {}", subject, relation_text(*this, values));
  if (const auto limit = limit_text(*this, values)) return fmt::format("{} ({})", *limit, detail);
  std::set<sym::Symbol> unshown = symbols();
  std::erase_if(unshown, [&](const sym::Symbol& x) { return left == x || right == x; });
  return detail + values_text(", where ", unshown, values);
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
