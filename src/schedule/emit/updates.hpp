#pragma once

// The launches of a scatter or an update of a slice, for any target. plan/updates.hpp says when
// each of them runs.

#include <functional>

#include "schedule/emit/evaluator.hpp"

namespace plait::schedule {

/// Visits each element of `shape`, in any order, and gives the number of tasks or work groups.
using ElementVisitor = std::function<void(const Index&, Evaluator)>;
using ElementLoop = Expr (*)(KernelWriter& writer, const Shape& shape, const ElementVisitor& visit);

/// The operand that has the new elements.
const Value& new_elements(const Value& update);

/// What an update is about to overwrite, in the form of `loop::Journal`. The two values are in no
/// function: they only name that memory.
struct JournalOf {
  explicit JournalOf(const Value& update);

  Value offsets;
  Value elements;
  Expr run_bytes;
};

/// Copies the table into the result's memory.
Expr emit_table_copy(KernelWriter& writer, ElementLoop for_each);
/// Fills `journal` from the result's memory, which has the table.
Expr emit_journal(KernelWriter& writer, ElementLoop for_each, const JournalOf& journal);
/// Writes the new elements of an `UpdateSlice`. Those of a scatter must go in order.
Expr emit_slice_update(KernelWriter& writer, ElementLoop for_each);

}  // namespace plait::schedule
