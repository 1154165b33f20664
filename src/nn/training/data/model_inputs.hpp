#pragma once

// What a traced program gives the model for a batch. Most inputs are the batch's arrays. But those
// of a language model that have no first axis of examples are computed. For tokens of [8, 3]:
//
//     use_cache_branch        false
//     cache_position          0 1 2
//     total_sequence_length   3
//
// A batch has an empty array in the place of each, so that all its arrays are cut up alike.

#include <plait/model.hpp>

#include <vector>

#include "ir/node.hpp"
#include "nn/training/data/examples.hpp"

namespace plait::training {

bool is_computed(const Model& model, const Port& input);

/// A parameter for each of the model's inputs, for `count` examples of those shapes.
std::vector<ir::Value> input_parameters(const Model& model, const Shapes& shapes,
                                        const ir::Expr& count);

/// `parameters`, with a value in the place of each that `is_computed`.
std::vector<ir::Value> with_computed_inputs(const Model& model, std::vector<ir::Value> parameters);

/// `model`; or, if it has no single graph, its graph for examples of those shapes. The first axis
/// stays free if it can, and is otherwise `count`.
Model with_graph_for(const Model& model, const Shapes& shapes, std::int64_t count);

}  // namespace plait::training
