#pragma once

// Trees of tensors as safetensors files. A tensor is stored under its path in the tree, as
// `flatten_named` gives it, and the names of its axes go in the file's metadata.

#include <plait/export.hpp>
#include <plait/tensor.hpp>
#include <plait/tree.hpp>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace plait {

namespace detail {

PLAIT_API void save_tensors(const std::filesystem::path& path, const NamedTensors& tensors);
PLAIT_API std::vector<Tensor> load_tensors(const std::filesystem::path& path,
                                           const NamedTensors& like);

}  // namespace detail

/// The file appears whole or not at all.
template <class Tree>
void save_safetensors(const std::filesystem::path& path, const Tree& tree) {
  detail::save_tensors(path, flatten_named(tree));
}

/// `like`, with the file's tensors. Axes line up by name where both sides have names, and otherwise
/// by position. Throws for a tensor that is missing, extra, or of another dtype or shape.
template <class Tree>
[[nodiscard]] Tree load_safetensors(const std::filesystem::path& path, const Tree& like) {
  return unflatten(like, detail::load_tensors(path, flatten_named(like)));
}

/// All the file's tensors, as they are stored.
PLAIT_API std::map<std::string, Tensor> load_safetensors(const std::filesystem::path& path);

}  // namespace plait
