#pragma once

#include <unordered_map>
#include <unordered_set>

#include "schedule/fusion/fusion.hpp"
#include "schedule/plan/assembly.hpp"
#include "schedule/schedule.hpp"

namespace plait::schedule {

/// A function cut into kernels that write its results where the caller wants them.
struct Plan {
  /// Its results are distinct outputs of kernels, or parameters that stay in place unchanged.
  ir::Function function;
  /// The kernels that overwrite a parameter come last, but for patches.
  Fusion fusion;
  /// The parameter that each result in place, and each patch, is written over.
  std::unordered_map<Value, Value> overwritten;
  /// The scatters that change their table where it is.
  std::unordered_set<Value> patches;
  Assembly assembly;

  /// The value whose memory a stored one has: the parameter that it overwrites, or itself.
  [[nodiscard]] const Value& home_of(const Value& value) const;
};

Plan make_plan(const ir::Function& given, const Options& options);

}  // namespace plait::schedule
