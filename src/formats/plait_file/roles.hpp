#pragma once

// What is known of the weights that neither the graph nor their values tell. Like the provenance,
// it is an entry of its own beside the graph.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/weight.hpp"

namespace plait::plait_file {

/// The part that a weight had when its model was given new values, which might suggest another.
struct KeptRole {
  /// What kind of constant it is; empty if it is learned.
  std::string constant;
  /// The matrix to which it is tied.
  std::optional<std::string> leader = std::nullopt;
  bool is_transposed = false;
};

struct StatedRoles {
  /// The weights whose elements an importer has built into the graph, as a shape, an index or a
  /// choice. Absent if no list has been made.
  std::optional<std::set<std::string>> built_in;
  std::map<std::string, KeptRole> kept;
};

/// As JSON; nothing if `weights` leave nothing to say.
std::optional<std::string> encode_roles(const StatedRoles& roles,
                                        const std::vector<Weight>& weights);
StatedRoles decode_roles(std::string_view text);

}  // namespace plait::plait_file
