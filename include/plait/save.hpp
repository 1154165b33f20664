#pragma once

#include <plait/export.hpp>
#include <plait/model.hpp>

#include <filesystem>

namespace plait {

/// Writes a .plait file, which `load` reads: the graph and the weights. It appears whole or not at
/// all, and may replace the file that `model` came from. A custom op's C function is left out.
PLAIT_API void save(const std::filesystem::path& path, const Model& model);

}  // namespace plait
