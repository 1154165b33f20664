#pragma once

#include "transform/regions.hpp"

namespace plait::transform {

/// Which values of a scan's body to compute for all steps at once.
struct HoistingPolicy {
  /// Whether a value that differs from step to step may be.
  std::function<bool(const ir::Value&)> may_stack;
  /// Whether a product or a gather is a reason to, where its operand `shared` is the same at every
  /// step.
  std::function<bool(const ir::Value& x, const ir::Value& shared)> gains;
};

/// The results of `node`, a `Scan` that binds no symbol. Each product with a captured value and
/// each gather from one, if it waits for no carried value, is done for all steps at once before the
/// scan:
///
///     for i in tokens: h = step(h, table[i])   becomes   for e in table[tokens]: h = step(h, e)
///
/// In a transpose, that makes the gradient of a weight one product or one scatter after the scan.
Values hoist_products(const ir::NodePtr& node);
/// The same, as far as `policy` allows.
Values hoist_products(const ir::NodePtr& node, const HoistingPolicy& policy);

}  // namespace plait::transform
