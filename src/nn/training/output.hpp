#pragma once

// The files that a run is for. `tuned` has the values of the task's trained weights and then those
// of its statistics, in their stored dtypes.

#include <filesystem>

#include "nn/training/forward.hpp"

namespace plait::training {

/// As ONNX if `path` ends in ".onnx" or ".pb", as a .plait file if it ends in ".plait", and
/// otherwise as ONNX only if the model came from that.
void write_model(const std::filesystem::path& path, const Task& task, NamedArrays tuned);

/// Throws `Error` if the run is not one of LoRA.
void write_adapters(const std::filesystem::path& path, const Task& task, const NamedArrays& tuned);

}  // namespace plait::training
