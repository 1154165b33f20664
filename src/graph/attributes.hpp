#pragma once

#include <plait/attributes.hpp>

#include "ir/op.hpp"

namespace plait::graph {

/// The op's fields, but for those that its name, its regions or its results' types give.
Attributes attributes_of(const ir::Op& op);

/// The settings of a custom op. An array of i64, f32 or f64 with at most one axis is numbers.
Attributes attributes_of(const ir::Attributes& settings);
/// The way back. Throws `Error` for a dtype or a size, which a setting cannot be.
ir::Attributes settings_of(const Attributes& attributes);

}  // namespace plait::graph
