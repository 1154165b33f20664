#pragma once

// When an update, which is a scatter or an update of a slice, writes into the memory of its table:
//
//     b = copy(a); b[i] = x    becomes    a[i] = x    if no later kernel reads `a`
//
// For a table that is a temporary, that is decided here. For a parameter it is the caller's choice,
// call by call: the plan only sees to it that nothing reads the parameter after the update, and the
// host skips the copy whenever it finds that the result has the parameter's memory.

#include <optional>
#include <vector>

#include "schedule/fusion/fusion.hpp"

namespace plait::schedule {

bool is_update(const Value& value);
/// The value that `update` changes, beneath any reshapes.
Value table_of(const Value& update);

/// Updates that lead from a parameter to a result, each the table of the next.
struct UpdateChain {
  Value parameter;
  /// From the result back.
  std::vector<Value> updates;
};

/// Absent unless they could all share the memory of `result`.
std::optional<UpdateChain> find_update_chain(const ir::Function& function, const Value& result);

/// Whether `update` leaves its table as it is, but for the elements that it writes.
bool keeps_its_table(const Value& update);

/// The values beneath the views of its indices and its new elements.
std::vector<Value> sources_of(const Value& update);

/// Turns each result `concat(parameter, x)` into an update of a slice, if the parameter may be the
/// first bytes of the result.
ir::Function with_appends_as_updates(const ir::Function& function);

/// A parameter that a result copies, with some elements changed or added.
struct CacheSource {
  Value parameter;
  /// The concat, the update or the select that is nearest to it, and its axis.
  Value change;
  int axis = 0;
  /// Whether a gather or a select is on the way. Those take from much that is no cache.
  bool is_chosen_from = false;
};

/// Looks through views, casts, pads, gathers and branches. The parameters have the result's dtype
/// and rank.
std::vector<CacheSource> find_cache_sources(const Value& result);

}  // namespace plait::schedule
