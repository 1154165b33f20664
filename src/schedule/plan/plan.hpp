#pragma once

#include <cstdint>
#include <unordered_map>

#include "schedule/fusion/fusion.hpp"
#include "schedule/plan/assembly.hpp"
#include "schedule/schedule.hpp"

namespace plait::schedule {

/// A function cut into kernels that write its results where the caller wants them.
struct Plan {
  /// Its results are distinct outputs of kernels, or parameters that stay in place unchanged.
  ir::Function function;
  /// The kernels that overwrite a parameter come last.
  Fusion fusion;
  Assembly assembly;
  /// The results that need no memory of their own, and the parameter that each is written over.
  std::vector<InPlace> in_place;
  std::unordered_map<Value, Value> overwritten;
  /// Those of them that need not come last. A loop's step may write a carried value as soon as the
  /// old one has been read, since nothing is kept of a loop that fails.
  std::unordered_set<Value> written_early;
  /// The results that can be updated in their parameters' memory, and the updates that lead to
  /// them.
  std::vector<Cache> caches;
  std::unordered_map<Value, Cache> cache_updates;
  /// Each temporary that an update changes in place, and the last update of that memory.
  std::unordered_map<Value, Value> tables;
  /// As in `Options`; but it does not hold for the kernels that compute these nodes.
  bool fast = false;
  std::unordered_set<const ir::Node*> extent_sources;

  [[nodiscard]] bool is_fast(const Kernel& kernel) const;
  /// The value whose memory a stored one has, which may be itself.
  [[nodiscard]] Value home_of(const Value& value) const;
};

/// Only the caller of a whole function can share memory that the options do not give up.
enum class Scope : std::uint8_t { function, region };

Plan make_plan(const ir::Function& given, const Options& options, Scope scope = Scope::function);

}  // namespace plait::schedule
