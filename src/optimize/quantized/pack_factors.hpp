#pragma once

#include "ir/packed/factors.hpp"
#include "ir/packed/panels.hpp"
#include "optimize/arithmetic.hpp"

namespace plait::optimize {

ir::PanelLayout layout_for(const ir::Factors& factors, const Target& target);

/// Whether the product has so few columns that each will take several lanes; see `SplitPanels`.
bool splits_columns(const ir::Factors& factors, bool is_stored, const Target& target);

/// The product, with its operands as its kernel reads them. They are 8-bit integers, or have the
/// dtype of the sums. A right operand that `is_stored` keeps what narrow numbers it is made of:
///
///     x @ cast(w, f32)   becomes, for w in f16,   x @ from_panels(pack(w))
ir::Value packed_product(const ir::Factors& factors, bool is_stored, const Arithmetic& arithmetic);

}  // namespace plait::optimize
