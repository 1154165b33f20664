#pragma once

#include <plait/array.hpp>
#include <plait/export.hpp>

#include <filesystem>

namespace plait {

/// NumPy's array files. A saved file appears whole or not at all.
PLAIT_API Array load_npy(const std::filesystem::path& path);
PLAIT_API void save_npy(const std::filesystem::path& path, const Array& array);
PLAIT_API NamedArrays load_npz(const std::filesystem::path& path);
PLAIT_API void save_npz(const std::filesystem::path& path, const NamedArrays& arrays);

}  // namespace plait
