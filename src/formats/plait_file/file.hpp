#pragma once

// The .plait file, which docs/reference/plait-file.md specifies. Users keep these: every version
// that was ever written must go on being read.

#include <plait/model.hpp>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/mapped_file.hpp"
#include "formats/plait_file/roles.hpp"
#include "formats/weight.hpp"
#include "ir/function.hpp"

namespace plait::plait_file {

struct Contents {
  ir::Function function;
  /// Only their names and axes count: the function has their types.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Weight> weights;
  /// Earlier releases worked out parts of `function`, such as masks, from the values of trainable
  /// weights. Their files then have this too, which holds for all values.
  std::optional<ir::Function> unfolded;
  std::int64_t parameter_count = 0;
  Metadata metadata;
  StatedRoles roles = {};
};

/// Whether a file of this name and contents is meant to be one, even if it is broken.
bool is_plait_file(const std::filesystem::path& path, std::span<const std::byte> bytes);

/// The constants are views of `file`. Throws an `Error` that says what is wrong, and where.
Contents read(const MappedFile& file);

/// `new_values` take the place of the weights of their names, whose types they must have. The file
/// appears whole or not at all, and only if `read` takes it. Errors start with the path.
void write(const std::filesystem::path& path, Contents contents,
           const NamedArrays& new_values = {});

/// The graph, as the file holds it.
std::string to_json(const Contents& contents);

}  // namespace plait::plait_file
