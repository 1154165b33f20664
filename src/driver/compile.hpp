#pragma once

// A function compiles to two stages, neither of which holds a weight:
//
//     prepare(weights) -> packed     once
//     run(inputs, packed)            in each call

#include <plait/executable.hpp>

#include <functional>
#include <optional>
#include <vector>

#include "backend/llvm/backend.hpp"
#include "driver/run/program.hpp"
#include "driver/step_memory.hpp"
#include "ir/function.hpp"
#include "ir/weights/facts.hpp"
#include "optimize/weights/split_stages.hpp"
#include "rewrite/control.hpp"
#include "schedule/schedule.hpp"

namespace plait::driver {

using schedule::InPlace;

using Pass = std::function<ir::Function(const ir::Function&, rewrite::Control&)>;

struct Options {
  Target target = backend::host_target();
  /// Off, these leave out what is not needed for a right result.
  bool fuse = true;
  bool optimize = true;
  /// Forbids trading accuracy for speed.
  bool precise = false;
  /// Lets products round their factors to integers. Never together with `precise`.
  bool fast = false;
  /// Keeps the weights from growing, at a cost in time.
  bool compact = false;
  /// Whether to use the disk cache.
  bool cache = false;
  std::vector<InPlace> in_place;
  /// The positions of the parameters that are weights, whose values come when it is prepared.
  std::vector<int> weight_parameters;
  rewrite::Control control;
  /// The user's passes: on the graph as it is given, and after the optimizer.
  std::vector<Pass> early_passes;
  std::vector<Pass> late_passes;
  /// Present for a training step.
  std::optional<StepMemory> step = std::nullopt;
};

/// Throws `Error` for options that make no sense.
Options options_of(const CompileOptions& options);

/// All that compiling a function gives, and that the disk cache holds.
struct CompiledStages {
  /// Absent if it computes nothing.
  std::optional<Compiled> prepare;
  Compiled run;
  optimize::WeightRoutes routes;
  /// The code serves only weights of which these are true.
  std::vector<ir::Fact> facts;
};

struct Compilation {
  CompiledStages stages;
  /// The function's constants that are weights.
  std::vector<Array> weights;
};

Compilation compile_afresh(const ir::Function& f, const Options& options = {});

/// The graph of `run`, with the packed weights as constants.
ir::Function optimized_graph(const ir::Function& f, const Options& options = {});
/// The loops of `run`.
loop::Program lower(const ir::Function& f, const Options& options = {});
/// The assembly of `program`, or for a GPU the source of its kernels.
std::string code_text(const loop::Program& program, const Target& target);

}  // namespace plait::driver
