#pragma once

#include <unordered_map>

#include "schedule/fusion.hpp"
#include "schedule/schedule.hpp"

namespace plait::schedule {

/// A function cut into kernels that write its results where the caller wants them.
struct Plan {
  /// Its results are distinct outputs of kernels, or parameters that stay in place unchanged.
  ir::Function function;
  /// The kernels that overwrite a parameter come last, so a failure leaves every argument whole.
  Fusion fusion;
  /// The parameter that each result in place is written over.
  std::unordered_map<Value, Value> overwritten;
};

Plan make_plan(const ir::Function& function, const Options& options);

}  // namespace plait::schedule
