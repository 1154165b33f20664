#pragma once

#include <plait/optimizers.hpp>
#include <plait/train.hpp>

#include <optional>
#include <vector>

#include "nn/training/programs/batch_programs.hpp"

namespace plait::training {

/// A step of one batch is one program: forward, backward and update. With accumulation, one program
/// adds each batch's gradients to their sums, and another makes the update from those.
class TrainStep {
 public:
  /// `shapes` are those that a batch can have. The first `run` compiles.
  TrainStep(const Task& task, const std::vector<Shapes>& shapes, const nn::Optimizer& optimizer,
            const TrainOptions& options);

  [[nodiscard]] bool has_gradient(std::size_t trained) const { return has_gradient_[trained]; }

  struct Outcome {
    /// Before the update.
    double loss = 0;
    /// False if no loss scale has made them finite. The state is then as it was.
    bool has_finite_gradients = true;
  };

  /// Updates `progress`, but for its count of steps. Its state is updated in place, so nothing else
  /// may hold that memory. On a GPU it stays there.
  Outcome run(Progress& progress, const std::vector<Batch>& batches, double rate);

 private:
  Outcome attempt(Progress& progress, const std::vector<Batch>& batches, double rate);
  /// Fills `sums_`, and gives the statistics after all the batches.
  std::vector<Array> accumulate(const Progress& progress, const std::vector<Batch>& batches);

  /// For each trained weight.
  std::vector<bool> has_gradient_;
  std::size_t statistics_;
  std::optional<BatchPrograms> for_batch_;
  /// With accumulation: the update, and the sums of the loss and of each weight's gradient.
  std::optional<LazyProgram> update_;
  std::vector<Array> sums_;
};

}  // namespace plait::training
