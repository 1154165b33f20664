#pragma once

#include <plait/model.hpp>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "formats/plait_file/file.hpp"
#include "formats/weight.hpp"
#include "ir/function.hpp"

namespace plait::driver {

/// Those that the model's file lists. A model that has no file has one for each labelled constant
/// of rank 1 or more, and the floats among them are trainable, but for the scales of quantizations.
std::vector<Weight> weights_of(const Model& model);

/// By the names of the weights whose places they take.
using WeightValues = std::map<std::string, ir::Value>;

/// The model as a function of `parameters`, from which `weights` and `inputs` are made. Without
/// `inputs`, it has the model's own as further parameters.
ir::Function apply(const Model& model, std::vector<ir::Value> parameters,
                   const WeightValues& weights, const std::vector<ir::Value>& inputs = {});

/// All that there is to save of the model. An ONNX model is `unmerged` first, as only its file can
/// tell which reads are of one weight.
plait_file::Contents contents_of(const Model& model);
/// The same, with the weights that `weights_of` gives.
plait_file::Contents exact_contents_of(const Model& model);

/// The model that `change` makes of the function of `model`, with the weights and the metadata of
/// `model`. It must leave the weights in the graph as they are.
Model changed(const Model& model, const std::function<Model(const ir::Function&)>& change);

}  // namespace plait::driver
