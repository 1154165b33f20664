#include "backend/gpu/indices.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/text.hpp"

namespace plait::backend::gpu {
namespace {

using sym::Atom;
using sym::Expr;
using sym::Term;

constexpr std::int64_t narrow_limit = (std::int64_t{1} << 31) - 2;

/// The greatest absolute value, or a little beyond the limit.
std::int64_t reach_of(sym::Bounds bounds) {
  const std::int64_t beyond = narrow_limit + 1;
  return std::min(std::max(-std::max(bounds.lowest, -beyond), bounds.highest), beyond);
}

sym::Bounds bounds_of(const Term& term) { return Expr(0, {term}).bounds(); }

/// The type in which no partial sum overflows.
std::string sum_type(const Expr& expr) {
  std::int64_t reach = reach_of({expr.offset(), expr.offset()});
  for (const Term& term : expr.terms()) reach += reach_of(bounds_of(term));
  return index_type({0, reach});
}

/// A literal has a type that holds it, and the lowest i64 has no literal.
std::string number_text(std::int64_t value) {
  return value == sym::Bounds().lowest ? fmt::format("({} - 1)", value + 1) : std::to_string(value);
}

}  // namespace

std::string index_type(sym::Bounds bounds) {
  return reach_of(bounds) <= narrow_limit ? "i32" : "i64";
}

void IndexPrinter::bind(const sym::Symbol& symbol, LaneTexts names) {
  names_.insert_or_assign(symbol, std::move(names));
}

void IndexPrinter::bind_lanes(const sym::Symbol& symbol, int count) {
  LaneTexts numbers(count);
  for (int lane = 0; lane < count; ++lane) numbers[lane] = std::to_string(lane);
  bind(symbol, std::move(numbers));
  lane_numbers_.insert(symbol);
}

std::string IndexPrinter::print(const Expr& expr, int lane) const {
  if (expr.constant()) return number_text(expr.offset());
  if (const auto symbol = expr.symbol()) return in_lane(names_.at(*symbol), lane);
  const std::string type = sum_type(expr);
  std::string sum = join(expr.terms(), " + ", [&](const Term& term) {
    const bool is_widened = index_type(bounds_of(term)) != type;
    return is_widened ? fmt::format("(i64)({})", print(term, lane)) : print(term, lane);
  });
  if (expr.offset() != 0) sum += " + " + number_text(expr.offset());
  return "(" + sum + ")";
}

bool IndexPrinter::is_contiguous(const Expr& expr) const {
  std::set<sym::Symbol> varying;
  collect_symbols(expr, varying);
  std::erase_if(varying, [&](const sym::Symbol& symbol) { return names_.at(symbol).size() == 1; });
  return varying.size() == 1 && lane_numbers_.contains(*varying.begin()) &&
         stride_of(expr, *varying.begin()) == Expr(1);
}

std::string IndexPrinter::print(const Term& term, int lane) const {
  std::string text = join(term.factors, " * ", [&](const Atom& atom) { return print(atom, lane); });
  if (term.coefficient != 1) text += " * " + number_text(term.coefficient);
  const bool is_plain_symbol = text.find(' ') == std::string::npos;
  return index_type(bounds_of(term)) == "i32" || is_plain_symbol ? text : "(i64)" + text;
}

std::string IndexPrinter::print(const Atom& atom, int lane) const {
  if (atom.symbol) return in_lane(names_.at(*atom.symbol), lane);
  if (atom.kind != Atom::Kind::min && atom.kind != Atom::Kind::max)
    return print_division(atom, lane);
  const std::string type =
      std::max(index_type(atom.left.bounds()), index_type(atom.right.bounds()));
  return fmt::format("{}_{}({}, {})", atom.kind == Atom::Kind::min ? "min" : "max", type,
                     print(atom.left, lane), print(atom.right, lane));
}

/// Rounds down, in the cheapest way that the bounds allow.
std::string IndexPrinter::print_division(const Atom& atom, int lane) const {
  const bool is_quotient = atom.kind == Atom::Kind::floor_div;
  const std::string a = print(atom.left, lane);
  std::string b = print(atom.right, lane);
  const std::string type =
      std::max(index_type(atom.left.bounds()), index_type(atom.right.bounds()));
  const std::int64_t divisor = atom.right.constant().value_or(0);
  std::string text;
  if (divisor > 0 && std::has_single_bit(static_cast<std::uint64_t>(divisor))) {
    const int shift = std::countr_zero(static_cast<std::uint64_t>(divisor));
    text = is_quotient ? fmt::format("({}){} >> {}", type, a, shift)
                       : fmt::format("{} & {}", a, divisor - 1);
  } else if (atom.left.bounds().lowest >= 0 && atom.right.bounds().lowest >= 0) {
    if (atom.right.bounds().lowest == 0) b = fmt::format("max_{}({}, 1)", type, b);
    text = fmt::format("(u{0}){1} {2} (u{0}){3}", type.substr(1), a, is_quotient ? '/' : '%', b);
  } else {
    text = fmt::format("floor_{}({}, {})", is_quotient ? "div" : "mod", a, b);
  }
  return fmt::format("({})({})", index_type(bounds_of({1, {atom}})), text);
}

}  // namespace plait::backend::gpu
