#pragma once

#include <plait/optimizers.hpp>
#include <plait/train.hpp>

#include <vector>

#include "driver/runner.hpp"
#include "formats/weight.hpp"
#include "ir/function.hpp"
#include "nn/training/batches.hpp"

namespace plait::training {

/// Forward, backward and update as one program, which serves a short last batch too.
class Step {
 public:
  /// `examples` are the model's inputs, and then the labels.
  Step(const Model& model, const std::vector<Weight>& weights, const std::vector<Array>& examples,
       const nn::Optimizer& optimizer, const TrainOptions& options, Team team);

  /// Gives the loss before the update. `state` is the weights, widened, and then each moment of
  /// them in turn. It is updated in place, so nothing else may hold its memory. On a GPU it stays
  /// there.
  double run(std::vector<Array>& state, std::int64_t steps_done, const Batch& batch);

 private:
  ir::Function function_;
  CompileOptions options_;
  /// Made by the first run.
  driver::RunnerPtr runner_;
};

}  // namespace plait::training
