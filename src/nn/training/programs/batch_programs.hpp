#pragma once

#include <functional>
#include <vector>

#include "driver/run/runner.hpp"
#include "nn/training/data/batches.hpp"
#include "nn/training/forward.hpp"

namespace plait::training {

/// A function that its first run compiles. Its first `in_place` results take the memory of its
/// first arguments.
class LazyProgram {
 public:
  LazyProgram(ir::Function function, std::size_t in_place, CompileOptions options,
              std::shared_ptr<ProgramMemory> memory);

  std::vector<Array> run(const std::vector<Array>& arguments);

 private:
  ir::Function function_;
  std::size_t in_place_;
  CompileOptions options_;
  std::shared_ptr<ProgramMemory> memory_;
  driver::RunnerPtr runner_;
};

/// A function of a batch, for all the shapes that batches have. That is one program, with a bounded
/// symbol for each extent that varies, unless the model needs a graph for each size.
class BatchPrograms {
 public:
  /// Gives a function whose last parameters are those of the batch.
  using Trace = std::function<ir::Function(const BatchParameters&)>;

  /// Traces, and does not compile. `in_place` is as for `LazyProgram`.
  BatchPrograms(const Task& task, const std::vector<Shapes>& shapes, const Trace& trace,
                std::size_t in_place, const CompileOptions& options);

  /// `arguments` are those before the batch's.
  std::vector<Array> run(std::vector<Array> arguments, const Batch& batch);

 private:
  struct Variant {
    LazyProgram program;
    /// Whether it takes the batch's key.
    bool draws;
    /// The shapes that it serves; empty if it serves all.
    Shapes shapes;
  };
  std::vector<Variant> variants_;
};

Array f64_argument(double value);

}  // namespace plait::training
