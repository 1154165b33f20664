#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "sym/expr.hpp"

namespace plait::sym {

/// The most terms that a product may multiply out to, so that a short text cannot take for ever.
inline constexpr std::size_t most_terms = 4096;

/// Letters, digits and underscores of ASCII, with no digit first; and neither "min" nor "max".
bool is_identifier(std::string_view name);

/// The inverse of `to_string`, for symbols that are printed as identifiers. What that printed comes
/// back in the very same form. Throws an `Error` that gives the column of the fault.
Expr parse(std::string_view text, const std::function<Symbol(std::string_view)>& symbol_named);

}  // namespace plait::sym
