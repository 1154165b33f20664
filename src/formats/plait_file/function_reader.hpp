#pragma once

#include "formats/plait_file/value_reader.hpp"
#include "ir/function.hpp"

namespace plait::plait_file {

/// Reads the function of `functions` that `reference` names, with its regions, and verifies it.
///
/// Every node is built again by its type rule, so a file cannot state a type or leave out a check.
/// Each use of a region gets nodes of its own.
ir::Function read_function(const JsonPlace& reference, const JsonPlace& functions,
                           ValueReader& values);

/// Whether a stored type is a derived one. Their forms may differ, as the algebra may have learned
/// to simplify since the file was written.
bool is_provably(const ir::Type& a, const ir::Type& b);

}  // namespace plait::plait_file
