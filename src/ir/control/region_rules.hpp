#pragma once

// The type rules of the ops whose types come from regions or attributes. They leave nothing for run
// time, since their builders conform the operands. Each throws the broken rule as an `Error`.

#include <vector>

#include "ir/op.hpp"

namespace plait::ir {

std::vector<Type> result_types(const Composite& op, const std::vector<Type>& operands);
std::vector<Type> result_types(const If& op, const std::vector<Type>& operands);
std::vector<Type> result_types(const While& op, const std::vector<Type>& operands);
std::vector<Type> result_types(const Scan& op, const std::vector<Type>& operands);
std::vector<Type> result_types(const Custom& op, const std::vector<Type>& operands);

/// The value that each of `symbols` takes where `found` meets `types`. All other extents must be
/// equal, and so must those that meet one symbol.
sym::Substitution match_types(const std::vector<Type>& types, const std::vector<Symbol>& symbols,
                              const std::vector<Type>& found, std::string_view what);

}  // namespace plait::ir
