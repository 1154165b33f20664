#pragma once

#include <plait/train.hpp>

#include <memory>
#include <vector>

#include "ir/function.hpp"
#include "nn/training/loss.hpp"
#include "nn/training/selection.hpp"

namespace plait::training {

class ProgramMemory;

/// What decides the arithmetic of a run's forward pass.
struct Task {
  Model model;
  Selection weights;
  Objective objective;
  /// The ranks that share out each batch.
  int shares = 1;
  /// Whether a step sums the gradients of several batches.
  bool accumulates = false;
  /// Whether the model's graph depends on the extents of its inputs.
  bool needs_exact_sizes = false;
  /// What all its programs are compiled to fit. It changes no result.
  std::shared_ptr<ProgramMemory> memory = nullptr;
};

/// The parameters for this rank's part of a batch: the fields of a `Batch`.
struct BatchParameters {
  std::vector<ir::Value> inputs;
  ir::Value labels;
  ir::Value share;
  ir::Value weight;

  [[nodiscard]] std::vector<ir::Value> all() const {
    return ir::joined(inputs, {labels, share, weight});
  }
};

/// Takes the trained weights and the statistics, both widened, and then the batch. Gives the
/// model's outputs.
ir::Function trace_model(const Task& task, const BatchParameters& batch);

/// Takes the same. Gives this rank's part of the step's loss, and then the next statistics.
ir::Function trace_loss(const Task& task, const BatchParameters& batch);

}  // namespace plait::training
