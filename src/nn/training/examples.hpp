#pragma once

#include <plait/train.hpp>

#include <vector>

#include "ir/node.hpp"

namespace plait::training {

/// The array for each of the model's inputs, then the labels. Throws `Error` unless every batch of
/// them fits the model's inputs, when it is cut into `shares` for the ranks.
std::vector<Array> checked_examples(const Model& model, const NamedArrays& data,
                                    const TrainOptions& options, int shares);

/// A parameter for each of the model's inputs, for `count` of the examples.
std::vector<ir::Value> input_parameters(const Model& model, const std::vector<Array>& examples,
                                        const ir::Expr& count);

/// `model`; or, if it has no single graph, its graph for the extents of these examples. The first
/// axis stays free if it can, and is otherwise `count`.
Model with_graph_for(const Model& model, const std::vector<Array>& examples, std::int64_t count);

}  // namespace plait::training
