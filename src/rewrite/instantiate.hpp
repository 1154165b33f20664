#pragma once

#include <vector>

#include "ir/function.hpp"

namespace plait::rewrite {

// These copy the body of a function onto arguments, give the results of the copy, and add its
// checks and binders to `effects`. The new nodes have the origins of the old.

/// For arguments of exactly the parameters' types. Every symbol stays what it is.
std::vector<ir::Value> splice(const ir::Function& f, const std::vector<ir::Value>& arguments,
                              ir::Effects& effects);

/// The same, for arguments of the types that `substitution` makes of the parameters'. A symbol that
/// `f` binds can give way only to another symbol.
std::vector<ir::Value> splice(const ir::Function& f, const std::vector<ir::Value>& arguments,
                              sym::Substitution substitution, ir::Effects& effects);

/// The symbols of the parameters give way to the arguments' extents, and those of the binders to
/// new ones. Throws `Error` if an argument cannot fit its parameter.
std::vector<ir::Value> instantiate(const ir::Function& f, const std::vector<ir::Value>& arguments,
                                   ir::Effects& effects);

/// `op` with other extents, in its regions too.
ir::Op substitute(ir::Op op, sym::Substitution substitution);

}  // namespace plait::rewrite
