#pragma once

// Decides what is computed once from the weights, and what in each call:
//
//     (x) -> matmul(x, from_panels(pack(weight 0 * weight 1))) + weight 2
//
// becomes
//
//     prepare: (w0, w1)       -> pack(w0 * w1)
//     run:     (x, panels, b) -> matmul(x, from_panels(panels)) + b
//
// worth_storing.hpp says which values that follow from weights are left to `run` all the same.

#include <vector>

#include "ir/function.hpp"
#include "optimize/weights/packed_in_call.hpp"
#include "optimize/weights/unpacking.hpp"
#include "optimize/weights/worth_storing.hpp"

namespace plait::optimize {

/// Which weights each stage takes, by their positions.
struct WeightRoutes {
  /// The arguments of `prepare`.
  std::vector<int> prepared;
  /// Those that `run` reads as they are.
  std::vector<int> kept;
  /// For those that can be rebuilt from the packed weights.
  std::vector<Unpacking> unpackings;
};

/// Neither has a weight leaf. The *packed* weights are the results of `prepare` and then the kept
/// weights, and `run` takes them after the function's own parameters.
struct Stages {
  ir::Function prepare;
  ir::Function run;
  WeightRoutes routes;
};

struct SplitOptions {
  /// How many weights were constants. The others stand for parameters, as in `lift_weights`, and
  /// `run` finds them there.
  int stored = 0;
  Widening widening = Widening::by_simple_readers;
  /// Leaves to `run` all that would take more room than the weights that it follows from.
  bool compact = false;
  Packing packing = Packing::ahead;
};

/// No weight leaf of `f` lies in a region: `hoist_invariants` has run.
Stages split_stages(const ir::Function& f, const SplitOptions& options);

}  // namespace plait::optimize
