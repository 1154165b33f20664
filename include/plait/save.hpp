#pragma once

#include <plait/export.hpp>
#include <plait/model.hpp>
#include <plait/tensor.hpp>

#include <filesystem>
#include <map>
#include <string>

namespace plait {

/// Writes the graph and the weights: as ONNX if `path` ends in ".onnx", and otherwise as a .plait
/// file. `load` reads either. The file appears whole or not at all, and may replace the one that
/// `model` came from.
///
/// A model that was loaded from ONNX, and has changed in its weights at most, keeps the rest of
/// its file. Any other is written as ONNX's standard ops, and a custom op without a body is
/// refused. A .plait file has that op, without its C function.
PLAIT_API void save(const std::filesystem::path& path, const Model& model);

/// `model` with copies of `weights` in the place of its own. They are positional tensors, with the
/// names and the types that `weights(model)` gives. A matrix that is tied to one of them follows
/// it, and the rest stay as they are.
PLAIT_API Model with_weights(const Model& model, const std::map<std::string, Tensor>& weights,
                             Where where = Where::current());

}  // namespace plait
