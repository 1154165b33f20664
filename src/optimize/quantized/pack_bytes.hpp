#pragma once

#include "ir/packed/factors.hpp"
#include "target/target.hpp"

namespace plait::optimize {

/// `packed_product` for 8-bit integers without padding: the operands get the dtypes and the order
/// that the target's dot product takes. With VNNI:
///
///     u8[M, K] @ i8[K, N]   becomes   u8[M, K] @ from_panels(i8[N / width, K / 4, width, 4])
ir::Value packed_product_of_bytes(ir::Factors factors, bool is_stored, const Target& target);

}  // namespace plait::optimize
