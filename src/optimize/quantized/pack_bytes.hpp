#pragma once

#include "ir/packed/factors.hpp"
#include "target/target.hpp"

namespace plait::optimize {

/// `packed_product` for 8-bit integers without padding: the operands get the dtypes and the order
/// that the target's dot product takes.
ir::Value packed_product_of_bytes(ir::Factors factors, bool is_stored, const Target& target);

}  // namespace plait::optimize
