//   sum     = ["-"] term {("+" | "-") term}
//   term    = operand ("//" | "%") operand | operand {"*" operand}
//   operand = number | identifier | "(" sum ")" | ("min" | "max") "(" sum "," sum ")"
//
// Simplifying what is simplified already may change its form, and types are compared by form. So
// the parser builds sums and atoms as they are written.

#include "sym/parse.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "sym/terms.hpp"

namespace plait::sym {
namespace {

/// Every walk over an expression recurses on this.
constexpr int deepest_nesting = 200;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

/// Only an atom that the algebra would never make is simplified.
Expr division_as_written(Atom::Kind kind, const Expr& a, const Expr& b) {
  const bool is_trivial = b.bounds().highest < 0 || a == 0 || b == 0 || b == 1;
  if (!is_trivial && !(a.constant() && b.constant())) return from_atom({kind, std::nullopt, a, b});
  return kind == Atom::Kind::mod ? mod(a, b) : floor_div(a, b);
}

Expr extreme_as_written(Atom::Kind kind, const Expr& a, const Expr& b) {
  if (std::is_lt(order(a, b)) && !a.constant()) return from_atom({kind, std::nullopt, a, b});
  return kind == Atom::Kind::min ? min(a, b) : max(a, b);
}

class Parser {
 public:
  Parser(std::string_view text, const std::function<Symbol(std::string_view)>& symbol_named)
      : size_(text.size()), rest_(text), symbol_named_(symbol_named) {}

  Expr whole() {
    Expr result = sum();
    if (!rest_.empty()) reject("the end, or an operator that needs no parentheses");
    return result;
  }

 private:
  Expr sum() {
    if (++depth_ > deepest_nesting) fail("it is nested more than {} deep", deepest_nesting);
    std::int64_t offset = 0;
    std::vector<Term> terms;
    bool negative = accept("-");
    do {
      const Expr next = term(negative);
      offset = checked_add(offset, next.offset());
      terms.insert(terms.end(), next.terms().begin(), next.terms().end());
      negative = accept("-");
    } while (negative || accept("+"));
    --depth_;
    return {offset, std::move(terms)};
  }

  /// The sign goes to the first operand, as the lowest integer has no positive counterpart.
  Expr term(bool negative) {
    Expr result = operand(negative);
    const bool divides = accept("//");
    if (divides || accept("%")) {
      const Expr sign = negative ? -1 : 1;
      const Atom::Kind kind = divides ? Atom::Kind::floor_div : Atom::Kind::mod;
      return sign * division_as_written(kind, sign * result, operand(false));
    }
    for (std::size_t factors = 1; accept("*"); ++factors) {
      const Expr factor = operand(false);
      if (factors * (result.terms().size() + 1) * (factor.terms().size() + 1) > most_terms) {
        fail("a product multiplies out to too much");
      }
      result = result * factor;
    }
    return result;
  }

  Expr operand(bool negative) {
    const Expr sign = negative ? -1 : 1;
    if (accept("(")) return sign * sum_before(")");
    const std::string_view word(rest_.begin(), std::ranges::find_if_not(rest_, is_word_character));
    if (word.empty()) reject("a number, a symbol or a parenthesis");
    if (is_digit(word.front())) return number(word, negative);
    rest_.remove_prefix(word.size());
    if (is_identifier(word)) return sign * symbol_named_(word);
    if (!accept("(")) reject("\"(\"");
    const Expr left = sum_before(",");
    const Atom::Kind kind = word == "min" ? Atom::Kind::min : Atom::Kind::max;
    return sign * extreme_as_written(kind, left, sum_before(")"));
  }

  Expr number(std::string_view digits, bool negative) {
    const std::string text = (negative ? "-" : "") + std::string(digits);
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size()) reject("an integer of 64 bits");
    rest_.remove_prefix(digits.size());
    return value;
  }

  Expr sum_before(std::string_view closer) {
    Expr result = sum();
    if (!accept(closer)) reject(fmt::format("\"{}\"", closer));
    return result;
  }

  /// Skips the spaces on either side.
  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    skip_spaces();
    return true;
  }

  void skip_spaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  [[noreturn]] void reject(std::string_view expected) const {
    fail("expected {} at column {}", expected, size_ - rest_.size() + 1);
  }

  std::size_t size_;
  std::string_view rest_;
  const std::function<Symbol(std::string_view)>& symbol_named_;
  int depth_ = 0;
};

}  // namespace

bool is_identifier(std::string_view name) {
  return !name.empty() && !is_digit(name.front()) && std::ranges::all_of(name, is_word_character) &&
         name != "min" && name != "max";
}

Expr parse(std::string_view text, const std::function<Symbol(std::string_view)>& symbol_named) {
  return Parser(text, symbol_named).whole();
}

}  // namespace plait::sym
