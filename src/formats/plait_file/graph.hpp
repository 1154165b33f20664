#pragma once

// The graph as JSON, and the tensors that it names.

#include <plait/array.hpp>

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/json.hpp"
#include "formats/plait_file/file.hpp"

namespace plait::plait_file {

/// A file has the lowest version that has all that it uses.
inline constexpr std::int64_t version_with_places = 2;
inline constexpr std::int64_t version_with_decomposable_ops = 3;
inline constexpr std::int64_t version_with_split_codes = 4;
inline constexpr std::int64_t newest_version = 4;

/// The most nodes, with those of its regions, of a function that is the region of several nodes.
/// Passes visit it once for each use, so without a limit a short file could take for ever.
inline constexpr std::int64_t largest_shared_function = 1024;

struct Encoded {
  std::string graph;
  /// The weights, in their order, and then the other constants.
  NamedArrays tensors;
};

Encoded encode(const Contents& contents);

/// Throws `Error` unless `text` is JSON of a version that `decode` reads.
JsonPlace open_graph(std::string_view text);
Contents decode(const JsonPlace& graph, const NamedArrays& tensors);

}  // namespace plait::plait_file
