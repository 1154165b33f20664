#pragma once

#include <plait/optimizers.hpp>
#include <plait/train.hpp>

#include <optional>
#include <vector>

#include "driver/run/runner.hpp"
#include "nn/training/batches.hpp"
#include "nn/training/forward.hpp"

namespace plait::training {

/// Forward, backward and update as one program.
struct StepProgram {
  /// Takes `Progress::state`, the count of steps, the loss scale, the batch, and its key if it
  /// `draws`. Gives the state, whether the gradients were finite if it `scales_loss`, and the loss.
  ir::Function function;
  /// For each trained weight.
  std::vector<bool> has_gradient;
  bool scales_loss = false;
  bool draws = false;
  /// The one size of batch that it serves; absent if it serves all.
  std::optional<std::int64_t> size = std::nullopt;
  /// Made by its first run.
  driver::RunnerPtr runner = nullptr;
};

class TrainStep {
 public:
  /// One program serves a short last batch too, unless the model `needs_exact_sizes`.
  TrainStep(const Task& task, const Batches& batches, const nn::Optimizer& optimizer,
            CompileOptions options, bool needs_exact_sizes);

  [[nodiscard]] bool has_gradient(std::size_t trained) const {
    return programs_.front().has_gradient[trained];
  }

  struct Outcome {
    /// Before the update.
    double loss = 0;
    /// False if no loss scale has made them finite. The state is then as it was.
    bool has_finite_gradients = true;
  };

  /// Updates `progress`, but for its count of steps. Its state is updated in place, so nothing else
  /// may hold that memory. On a GPU it stays there.
  Outcome run(Progress& progress, const Batch& batch);

 private:
  Outcome attempt(StepProgram& program, Progress& progress, const Batch& batch) const;

  std::vector<StepProgram> programs_;
  CompileOptions options_;
};

}  // namespace plait::training
