#pragma once

#include <plait/array.hpp>

#include <string>
#include <vector>

#include "ir/function.hpp"
#include "loop/program.hpp"
#include "schedule/failure.hpp"
#include "target/target.hpp"

namespace plait::schedule {

/// The most threads that a call may ask for.
inline constexpr int max_threads = 1024;

/// A result that is written over the argument for a parameter of its type. Nothing but the caller
/// may hold that argument. An update of the parameter may get new memory all the same: if it cannot
/// be in place, or in a call in which it is longer.
struct InPlace {
  int parameter = 0;
  int result = 0;
  /// Off, a call that fails need not put back what its updates have overwritten.
  bool needs_undo = true;
};

/// A result that is a parameter with some elements changed or added, as a KV cache is. The caller
/// may give it the argument's memory.
struct Cache {
  int parameter = 0;
  int result = 0;
  /// Whether kernels can then work there. If not, the result is copied there at the end.
  bool is_in_place = false;
  /// Whether it is among `Options::in_place`, and so takes that memory without being asked to.
  bool is_given_up = false;
  bool needs_undo = true;
  /// If not negative, the result may also be longer than the argument along this axis, provided
  /// that the axes before it have extent 1.
  int growing_axis = -1;
};

struct Options {
  Target target;
  /// Off, only views are read through.
  bool fuse = true;
  std::vector<InPlace> in_place = {};
  /// Lets a generator trade a little accuracy for speed.
  bool fast = false;
};

/// What a profile says of a launch.
struct Site {
  std::string name;
  ir::Type result;
  sym::Expr operations;
};

/// The workspace of a call, as far as the extents of its arguments tell.
struct Footprint {
  /// For each slot. It may be negative in a branch that cannot be taken.
  std::vector<sym::Expr> slot_bytes;
  /// The symbol in those for the number of threads.
  sym::Expr threads;
  /// Those that the extents must pass for all this to mean anything.
  std::vector<ir::Check> checks;
  /// If the workspace or a result has an extent that data decide, this names the node.
  std::string obstacle;
};

/// A function as loops, and all that is needed to call them.
///
/// The host's buffers are the arguments, then `constants`, then room for an i64 for each of
/// `bound_symbols`, which it fills. Its integers are the function's `parameter_symbols`, then the
/// number of threads.
struct Schedule {
  loop::Program program;
  std::vector<Array> constants;
  std::vector<sym::Symbol> bound_symbols;
  /// Status `i + 1` is `failures[i]`.
  std::vector<Failure> failures;
  std::vector<Site> sites;
  /// For each parameter: once a launch of this site or a later one starts, nothing reads its
  /// argument any more.
  std::vector<int> unread_from;
  /// The custom ops that the host calls. Each gets its operands and results as buffers, and all
  /// their extents as integers.
  std::vector<ir::NodePtr> natives;
  /// The host allocates every result but these.
  std::vector<InPlace> in_place;
  std::vector<Cache> caches;
  Footprint footprint;
};

/// Fuses, plans memory and generates kernels. For a CPU, `function` has no composites but those of
/// `choose_algorithms` and of `pack_operands`, which must have run. For a GPU it has none.
Schedule schedule(const ir::Function& function, const Options& options);

}  // namespace plait::schedule
