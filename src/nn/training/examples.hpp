#pragma once

#include <plait/train.hpp>

#include <vector>

namespace plait::training {

/// The array for each of the model's inputs, then the labels. Throws `Error` unless every batch of
/// them fits the model and the loss, when it is cut into `shares` for the ranks.
std::vector<Array> checked_examples(const Model& model, const NamedArrays& data,
                                    const TrainOptions& options, int shares);

}  // namespace plait::training
