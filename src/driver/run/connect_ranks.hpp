#pragma once

#include "ir/function.hpp"

namespace plait::driver {

/// Makes each all-reduce of `f` a call of MPI, or with one rank the identity. Each call takes a
/// token from the one before, so that no schedule can put them in another order.
ir::Function connect_ranks(const ir::Function& f);

}  // namespace plait::driver
