#pragma once

#include <plait/model.hpp>

namespace plait::driver {

/// An equal model in which each layer has its own copy of the fresh weights that an exporter has
/// merged, such as the ones of two layer norms. See formats/onnx/weights/unmerge.hpp.
Model unmerged(const Model& model);

}  // namespace plait::driver
