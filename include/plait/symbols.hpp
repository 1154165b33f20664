#pragma once

// Symbols are the integers that a graph leaves open. They are known by name.

#include <plait/axis.hpp>
#include <plait/export.hpp>
#include <plait/model.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

/// A size of 0 or more; the same one for the same name. Ops take it within `trace`.
PLAIT_API Size symbol(std::string_view name);

/// In alphabetical order.
PLAIT_API std::vector<std::string> symbols(const Size& size);
/// Those that the inputs decide, in the inputs' order, and then any that nothing binds. An extent
/// that the model computes from data is not among them.
PLAIT_API std::vector<std::string> symbols(const Model& model);

/// For each name, a number or an expression of symbols. All give way at once.
using Substitution = std::map<std::string, Size>;

/// Names that `size` lacks are ignored.
PLAIT_API Size substitute(const Size& size, const Substitution& values);
/// Throws if a symbol is left.
PLAIT_API std::int64_t evaluate(const Size& size, const Substitution& values);

/// The model with other extents, in its regions too. Throws if it lacks one of the names, or cannot
/// fit the values.
PLAIT_API Model substitute(const Model& model, const Substitution& values);

}  // namespace plait
