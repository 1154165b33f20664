#pragma once

#include <plait/array.hpp>
#include <plait/export.hpp>

#include <filesystem>
#include <functional>
#include <string>

namespace plait {

/// NumPy's array files. A saved file appears whole or not at all. bf16 is stored as NumPy stores an
/// `ml_dtypes.bfloat16`, as the opaque dtype `V2`. Pickled arrays are refused.
PLAIT_API Array load_npy(const std::filesystem::path& path);
PLAIT_API void save_npy(const std::filesystem::path& path, const Array& array);
PLAIT_API NamedArrays load_npz(const std::filesystem::path& path);
PLAIT_API void save_npz(const std::filesystem::path& path, const NamedArrays& arrays);

/// Reads only the arrays for whose names `is_wanted` holds. The others may be anything.
PLAIT_API NamedArrays load_npz(const std::filesystem::path& path,
                               const std::function<bool(const std::string&)>& is_wanted);

/// NumPy's defaults are f64 and, on Windows, i32. This converts such an array if `wanted` is f32 or
/// i64, and gives any other as it is. Throws, with `name`, if an element is too large for f32.
PLAIT_API Array from_numpy_default(const Array& array, DType wanted, const std::string& name);

}  // namespace plait
