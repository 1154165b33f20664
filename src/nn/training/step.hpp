#pragma once

#include <plait/optimizers.hpp>
#include <plait/train.hpp>

#include <optional>
#include <vector>

#include "driver/compile.hpp"
#include "formats/weight.hpp"
#include "ir/function.hpp"

namespace plait::training {

/// Forward, backward and update as one program, which serves a short last batch too.
class Step {
 public:
  /// `examples` are the model's inputs, and then the labels.
  Step(const Model& model, const std::vector<Weight>& weights, const std::vector<Array>& examples,
       const nn::Optimizer& optimizer, const TrainOptions& options);

  /// Gives the loss before the update. `state` is the weights, widened, and then each moment of
  /// them in turn. It is updated in place, so nothing else may hold its memory.
  double run(std::vector<Array>& state, std::int64_t steps_done, const std::vector<Array>& batch);

 private:
  ir::Function function_;
  CompileOptions options_;
  /// Made by the first run.
  std::optional<driver::CompiledFunction> compiled_;
};

}  // namespace plait::training
