#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "ir/function.hpp"
#include "schedule/index_map.hpp"
#include "schedule/kernel_kind.hpp"

namespace plait::schedule {

/// The axes that one pass over a row runs along. Each is an index symbol, whose `end` is its
/// extent.
using Domain = std::vector<Symbol>;

/// A value that is computed once for each row, before the row's results.
struct RowStep {
  Value value;
  /// For a reduction, the index into its operand; otherwise, into the value.
  Index index;
  /// Which of the kernel's domains a reduction runs over.
  std::optional<int> domain;
};

/// A value that several passes over a row need. The first one computes and keeps it.
struct KeptValue {
  Value value;
  Index index;
  /// The first pass: a position in the kernel's steps.
  int step = 0;
};

/// A use of a value in memory.
struct Read {
  Value value;
  /// In the kernel's symbols, and within the whole that the value is assembled in, if any. It is
  /// absent if an anchor reads the value as it sees fit.
  std::optional<Expr> offset;
};

/// A piece of a pad or a concat is read only where `position` is in [0, `extent`).
struct Border {
  Expr position;
  Expr extent;
};

/// The work of one launch: `root` is stored, and what it needs is loaded or computed on the way.
/// A kernel has an anchor, or row steps, or neither; or its root stands alone, and it stores all
/// the results of that node.
struct Kernel {
  Value root;
  KernelKind kind = KernelKind::map;
  /// What it stores: the root, then the values on the way to it that later kernels need too,
  /// or the further results of its anchor.
  std::vector<Element> outputs;
  /// A row step stores one of them, so not all reads come before all stores.
  bool stores_early = false;
  std::vector<Read> reads;
  /// The nodes that do the work, from the root back.
  std::vector<ir::NodePtr> nodes;

  /// An op with a generator of its own, of which all else is the epilogue.
  std::optional<Value> anchor;
  /// The reshapes and permutes on the way from the root to the anchor.
  std::vector<ir::NodePtr> anchor_path;

  /// The root's index, in the symbols of `rows` and of `domains[0]`.
  Index index;
  Domain rows;
  /// The first is the root's own; it is empty unless a row step is broadcast to the root.
  std::vector<Domain> domains;
  /// In the order in which they run.
  std::vector<RowStep> steps;
  std::vector<KeptValue> kept;
  /// Every offset and position that the kernel works with, for the choice of its loops.
  std::vector<Expr> offsets;
  std::vector<Border> borders;
  /// In those, these stand for the positions that gathers take.
  std::vector<Symbol> taken;

  /// That of the root's element that comes from the anchor's at `position`.
  [[nodiscard]] Index root_index(Index position) const;
};

/// Whether it may end the call with an error.
bool can_fail(const Kernel& kernel);

struct Fusion {
  /// In an order in which they can run.
  std::vector<Kernel> kernels;
  /// The values in memory: parameters, constants and the kernels' outputs.
  std::unordered_set<Value> stored;
};

/// Cuts a function into kernels. Its results become outputs, and each of `roots` starts a kernel.
/// That of one of `wholes` only waits for the kernels of its parts, which compute it in place.
/// Without `fuse`, only views are read through. A kernel stops growing at `most_inputs`.
Fusion partition(const ir::Function& function, const std::vector<Value>& roots,
                 const std::unordered_set<Value>& wholes, bool fuse,
                 std::optional<std::size_t> most_inputs);

}  // namespace plait::schedule
