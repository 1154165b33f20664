#pragma once

#include <plait/array.hpp>
#include <plait/export.hpp>

#include <filesystem>

namespace plait {

/// NumPy's array files. A saved file appears whole or not at all. bf16 is stored as NumPy stores an
/// `ml_dtypes.bfloat16`, as the opaque dtype `V2`. Pickled arrays are refused.
PLAIT_API Array load_npy(const std::filesystem::path& path);
PLAIT_API void save_npy(const std::filesystem::path& path, const Array& array);
PLAIT_API NamedArrays load_npz(const std::filesystem::path& path);
PLAIT_API void save_npz(const std::filesystem::path& path, const NamedArrays& arrays);

}  // namespace plait
