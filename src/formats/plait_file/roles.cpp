#include "formats/plait_file/roles.hpp"

#include <algorithm>

#include "formats/plait_file/value_reader.hpp"
#include "formats/plait_file/value_writer.hpp"

namespace plait::plait_file {

std::optional<std::string> encode_roles(const StatedRoles& roles,
                                        const std::vector<Weight>& weights) {
  // Only a weight that does not train can be built in.
  const bool lists_built_in =
      roles.built_in && !std::ranges::all_of(weights, &Weight::is_trainable);
  if (!lists_built_in && roles.kept.empty()) return std::nullopt;
  ValueWriter value({}, {});
  std::optional<std::vector<std::string>> built_in;
  if (roles.built_in) built_in.emplace(roles.built_in->begin(), roles.built_in->end());
  std::vector<std::string> kept;
  kept.reserve(roles.kept.size());
  for (const auto& [name, role] : roles.kept) {
    kept.push_back(object_of({{"name", value(name)},
                              {"constant", value(role.constant)},
                              {"tied_to", value(role.leader)},
                              {"transposed", value(role.is_transposed)}}));
  }
  return object_of({{"built_in", value(built_in)}, {"kept", lines_of(kept)}});
}

StatedRoles decode_roles(std::string_view text) {
  const JsonPlace place(text, "the roles", 8);
  StatedRoles roles;
  if (!place["built_in"].is_null()) {
    std::set<std::string>& names = roles.built_in.emplace();
    for (const JsonPlace& name : place["built_in"].items()) names.insert(read_text(name));
  }
  for (const JsonPlace& item : place["kept"].items()) {
    KeptRole role = {.constant = read_text(item["constant"]),
                     .is_transposed = item["transposed"].boolean()};
    if (!item["tied_to"].is_null()) role.leader = read_text(item["tied_to"]);
    roles.kept.emplace(read_text(item["name"]), std::move(role));
  }
  return roles;
}

}  // namespace plait::plait_file
