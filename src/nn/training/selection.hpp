#pragma once

#include <plait/train.hpp>

#include <string>
#include <vector>

#include "driver/weights/weight_roles.hpp"
#include "nn/adapt/adapters.hpp"

namespace plait::training {

/// A matrix that follows one of the trained weights.
struct TiedWeight {
  Weight weight;
  /// Its leader is a position in `Selection::trained`.
  driver::Tie tie;
};

/// What a run does with each weight of its model.
struct Selection {
  /// The optimizer's.
  std::vector<Weight> trained;
  std::vector<TiedWeight> tied;
  /// The running statistics of batch norms in training mode.
  std::vector<Weight> statistics;
  std::vector<Weight> frozen;
  /// Those among the frozen ones that would train, if they did not look like constants.
  std::vector<UntrainedWeight> constants;
  /// Their factors are among the trained weights, but not among the model's.
  adapt::Adapters adapters;
  /// Whether the run has asked for adapters. With a new head, there may be none even so.
  bool is_lora = false;
};

struct Prepared {
  Model model;
  Selection weights;
  /// For the user, such as which head was replaced.
  std::vector<std::string> notes;
};

/// Gives the model the head that `options.classes` asks for, and applies the rules for constants
/// and ties, `only`, `freeze` and `lora`. `resumed` has the names that a checkpoint has trained,
/// which are never tied. Throws `Error` for a pattern that is malformed or matches nothing, and if
/// nothing is left to train.
Prepared select_weights(const Model& model, const TrainOptions& options,
                        const std::vector<std::string>& resumed);

/// Trains just the weights of these names, as a run that began with a version 1 checkpoint does.
/// Throws `Error` if the model lacks one, or `only` or `freeze` rule it out.
Selection select_listed(const Model& model, const TrainOptions& options,
                        const std::vector<std::string>& names);

}  // namespace plait::training
