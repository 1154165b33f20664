#pragma once

#include <plait/array.hpp>
#include <plait/model.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "files.hpp"

namespace plait::cli {

/// An npy file for one input, or an npz archive of inputs by name.
struct InputFile {
  /// Absent for an archive.
  std::optional<std::string> name;
  std::filesystem::path path;
};

/// Each argument is "NAME=FILE.npy" or "FILE.npz".
std::vector<InputFile> parse_inputs(const std::vector<std::string>& arguments, const Model& model);

/// All that a command reads: the files of the model at `path`, and `inputs`.
Files files_of(const Model& model, const std::filesystem::path& path,
               const std::vector<InputFile>& inputs);

/// What a model takes. Unlike the model, it holds no weights.
struct InputPorts {
  explicit InputPorts(const Model& model);

  std::vector<Port> required;
  /// Those, and then the ones that a call may leave out.
  std::vector<Port> all;
};

/// The arrays are converted as `from_numpy_default` does, with a note. An archive's arrays that no
/// port takes are not read.
NamedArrays load_inputs(const std::vector<InputFile>& files, const InputPorts& ports);

}  // namespace plait::cli
