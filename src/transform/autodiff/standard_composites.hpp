#pragma once

#include "ir/function.hpp"

namespace plait::transform {

/// Whether `op` is an activation or a norm: its first result has its operands' shape, and depends
/// on other positions only along `op.axes`.
bool treats_rows_alike(const ir::Composite& op);

/// The first result of the standard composite `op`, for operands of other extents.
ir::Value build_standard(const ir::Composite& op, const std::vector<ir::Value>& operands);

/// Derivative rules and patterns know some composites by name, but a file may give a name to any
/// body. Makes each whose body is not what Plait builds for that name a user's composite:
///
///     relu { min(max(x, 0), 6) }   becomes   custom.relu { min(max(x, 0), 6) }
ir::Function disown_edited_composites(const ir::Function& f);

/// After symbols have got values, the body of a DFT or a determinant is no longer the one that
/// Plait builds for its sizes, and a file of it would lose its kernel. Builds those bodies anew.
ir::Function renew_algorithms(const ir::Function& f);

}  // namespace plait::transform
